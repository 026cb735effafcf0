import time

import pytest

from reliant.llm import OutputSchema, ProviderError, complete, resolve_model

CONTACT = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "phone": {"type": ["string", "null"]}},
    "required": ["name", "phone"],
    "additionalProperties": False,
}


def ask(model="openai", prompt="Hello", *, seconds=60, definition=None, **options):
    if definition is not None:
        options["schema"] = OutputSchema(definition)
    options.setdefault("system", "Be brief.")
    options.setdefault("messages", [{"role": "user", "content": prompt}])
    return complete(model=resolve_model(model), deadline=time.monotonic() + seconds, **options)


def failure(*args, **options):
    with pytest.raises(ProviderError) as caught:
        ask(*args, **options)
    return caught.value
