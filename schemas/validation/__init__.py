"""Check JSON Schema definitions, read a model's reply, and validate it."""

from schemas.validation.definition import check_definition
from schemas.validation.faults import BadDefinition
from schemas.validation.replies import UnreadableReply, parse_reply
from schemas.validation.sandbox import Late
from schemas.validation.validator import Validator

__all__ = [
    "BadDefinition",
    "Late",
    "UnreadableReply",
    "Validator",
    "check_definition",
    "parse_reply",
]
