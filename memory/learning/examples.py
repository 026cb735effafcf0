"""Worked examples for the embedded model, which is too small to follow instructions alone."""

from typing import Any

from memory.context import entry


def _said(number: int, text: str) -> str:
    return entry("participant", text, number=str(number))


def _fact(message: int, quote: str, text: str, topic: str, *replaces: int) -> dict[str, Any]:
    fact = {"message": message, "quote": quote, "text": text, "topic": topic}
    return {**fact, "repeats": None, "replaces": list(replaces)}


EXAMPLES = [
    {
        "input": entry("known", "Drives a red van", number="1")
        + _said(1, "I drive a blue car now.")
        + entry("assistant", "Enjoy it."),
        "output": {
            "facts": [_fact(1, "I drive a blue car now", "Drives a blue car", "other", 1)],
            "summary": "They said that they drive a blue car.",
        },
    },
    {
        "input": _said(1, "Thanks, bye") + entry("assistant", "Goodbye."),
        "output": {"facts": [], "summary": "They said goodbye."},
    },
    {
        "input": _said(1, "Hi")
        + entry("assistant", "How can I help?")
        + _said(3, "I work as a baker. My son plays chess.")
        + entry("assistant", "That is nice."),
        "output": {
            "facts": [
                _fact(3, "I work as a baker", "Works as a baker", "work"),
                _fact(3, "My son plays chess", "Son plays chess", "people"),
            ],
            "summary": "They said that they are a baker and that their son plays chess.",
        },
    },
]
