"""A project's list of models. It is read with whatever a door reads anyway, and passed in here.

It is text with one `provider:model` or `provider:*` on each line. An empty list allows any model.
"""

from reliant import llm
from reliant.projects.errors import Invalid, Refusal


def cleaned(text: str) -> str:
    """The list as it is stored, from one with lines or commas between its models."""
    listed = dict.fromkeys(filter(None, map(str.strip, text.replace(",", "\n").splitlines())))
    for spec in listed:
        try:
            _, name = llm.parse_model(spec)
        except ValueError as error:
            problem = f"Write each as provider:model. {error}"
            raise Invalid("allowed_models", problem) from None
        if name != "*" and (name.split() != [name] or "*" in name):
            problem = f"Write {spec[:60]!r} as provider:model, or provider:* for all of its models."
            raise Invalid("allowed_models", problem)
    return "\n".join(listed)


def allows(allowed: str, model: llm.ModelRef) -> bool:
    return not allowed or not {str(model), f"{model.provider}:*"}.isdisjoint(allowed.split("\n"))


def check_allowed(allowed: str, model: llm.ModelRef) -> None:
    if not allows(allowed, model):
        choices = allowed.replace("\n", ", ")
        message = f"This project may not use {str(model)[:200]}. It is limited to: {choices}."
        raise Refusal(message, error="Model not allowed", status=403)


def allowed_among(allowed: str, specs: list[str]) -> list[str]:
    """Of `provider:model` names, or of providers that stand for their default models."""

    def is_allowed(spec: str) -> bool:
        try:
            return allows(allowed, llm.resolve_model(spec))
        except llm.ProviderError:
            return False

    return list(filter(is_allowed, specs)) if allowed else specs
