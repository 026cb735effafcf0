"""What a model is asked to produce, ready to be asked many times."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from reliant import llm
from reliant.lib import jsontext
from schemas.models import SchemaVersion
from schemas.validation import Validator, parse_reply

DEFAULT_SYSTEM_PROMPT = (
    "Answer the user's message with one JSON value that satisfies the required schema, and "
    "nothing else. Never invent facts: use null for what you were not told, where it is allowed."
)


@dataclass(frozen=True)
class Quality:
    criteria: str
    threshold: float


class Task:
    def __init__(
        self,
        definition: Any,
        *,
        system: str,
        examples: Sequence[Mapping[str, Any]] = (),
        quality: Quality | None = None,
        project_id: int | None = None,
    ) -> None:
        self.validator = Validator(definition, project_id)
        self.schema = llm.OutputSchema(self.validator.definition)
        self.system = system
        self.quality = quality
        self.examples: list[llm.Message] = []
        for example in examples:
            self.examples.append({"role": "user", "content": example["input"]})
            self.examples.append(
                {"role": "assistant", "content": jsontext.dumps(example["output"])}
            )
        if self.examples:
            self.examples[-1]["cache"] = True

    def read(self, reply: str, deadline: float) -> tuple[Any, list[str]]:
        """The reply's value and what is wrong with it. Raises `UnreadableReply` or `Late`."""
        value = parse_reply(reply, lambda other: not self.validator.reply_errors(other, deadline))
        return value, self.validator.reply_errors(value, deadline)


@lru_cache(maxsize=1024)
def compiled(version_pk: str) -> tuple[SchemaVersion, Task]:
    version = SchemaVersion.objects.get(pk=version_pk)
    criteria = version.quality_criteria.strip()
    return version, Task(
        version.definition,
        system=version.system_prompt if version.system_prompt.strip() else DEFAULT_SYSTEM_PROMPT,
        examples=version.examples,
        quality=Quality(criteria, version.quality_threshold) if criteria else None,
        project_id=version.project_id,
    )
