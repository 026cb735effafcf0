"""Turn the validator's errors into a few lines that a model can act on."""

from collections.abc import Iterable, Iterator

from jsonschema_rs import ValidationError
from jsonschema_rs import ValidationErrorKind as Kind

from reliant.lib.jsontext import dumps
from schemas.validation.faults import describe, shorten

MAX_ERRORS = 20


def _wanted_types(branch: list[ValidationError], union: ValidationError) -> list[str]:
    """The types that a branch takes, if the value has none of them."""
    for error in branch:
        if isinstance(error.kind, Kind.Type) and error.instance_path == union.instance_path:
            return error.kind.types
    return []


def _distance(branch: list[ValidationError]) -> tuple[bool, int]:
    """A wrong constant most likely means that the value is another member of a tagged union."""
    return any(isinstance(error.kind, Kind.Constant) for error in branch), len(branch)


def _explain_union(union: ValidationError, branches: list[list[ValidationError]]) -> Iterator[str]:
    candidates = [branch for branch in branches if not _wanted_types(branch, union)]
    if not candidates:
        types = dict.fromkeys(name for branch in branches for name in _wanted_types(branch, union))
        wanted = " or ".join(map(dumps, types))
        yield describe(union.instance_path, f"{_quote(union)} is not of type {wanted}")
        return
    nearest = min(map(_distance, candidates))
    closest = [branch for branch in candidates if _distance(branch) == nearest]
    if len(closest) > 1:
        yield describe(
            union.instance_path,
            f"matches none of the {len(branches)} alternatives; it must satisfy one of them",
        )
    for branch in closest:
        for error in branch:
            yield from _explain(error)


def _quote(error: ValidationError) -> str:
    return shorten(dumps(error.instance), 80)


def _explain(error: ValidationError) -> Iterator[str]:
    path, kind = error.instance_path, error.kind
    if isinstance(kind, Kind.AnyOf | Kind.OneOfNotValid) and kind.context:
        yield from _explain_union(error, kind.context)
    elif isinstance(kind, Kind.Required):
        yield describe([*path, kind.property], "this required property is missing")
    elif isinstance(kind, Kind.AdditionalProperties | Kind.UnevaluatedProperties):
        for name in kind.unexpected:
            yield describe([*path, name], "this property is not allowed")
    elif isinstance(kind, Kind.Enum):
        yield describe(path, f"{_quote(error)} is not one of {dumps(kind.options)}")
    else:
        yield describe(path, error.message)


def explain(errors: Iterable[ValidationError]) -> list[str]:
    """At most MAX_ERRORS distinct messages, and a last line if there were more."""
    messages: dict[str, None] = {}
    for error in errors:
        for message in _explain(error):
            if len(messages) == MAX_ERRORS and message not in messages:
                return [*messages, describe((), "there are more errors than these")]
            messages[message] = None
    return list(messages)
