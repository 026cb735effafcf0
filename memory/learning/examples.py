"""Worked examples for the embedded model, which is too small to follow instructions alone."""

from typing import Any

from memory.context import entry

_DAY = entry("day", "Monday 2024-06-03")


def _said(number: int, text: str) -> str:
    return entry("participant", text, number=str(number))


def _fact(message: int, quote: str, text: str, topic: str, *replaces: int) -> dict[str, Any]:
    fact = {"message": message, "quote": quote, "text": text, "topic": topic}
    return {**fact, "repeats": None, "replaces": list(replaces)}


EXAMPLES = [
    {
        "input": entry("known", "Drives a red van", number="1")
        + _DAY
        + _said(1, "I drive a blue car now.")
        + entry("assistant", "Enjoy it."),
        "output": {
            "facts": [_fact(1, "I drive a blue car now", "Drives a blue car", "other", 1)],
            "summary": "They said that they drive a blue car.",
        },
    },
    {
        "input": _DAY + _said(1, "Thanks, bye") + entry("assistant", "Goodbye."),
        "output": {"facts": [], "summary": "They said goodbye."},
    },
    {
        "input": _DAY
        + _said(1, "Hi")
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


def _check(message: str, claims: dict[str, bool], asked: str = "") -> dict[str, Any]:
    shown = [_DAY, entry("assistant", asked) if asked else "", entry("message", message)]
    shown += [entry("claim", text, number=str(n)) for n, text in enumerate(claims, 1)]
    verdicts = [{"number": n, "supported": holds} for n, holds in enumerate(claims.values(), 1)]
    return {"input": "".join(shown), "output": {"verdicts": verdicts}}


CHECK_EXAMPLES = [
    _check("I work as a baker.", {"Works as a baker": True}),
    _check("I do not play chess.", {"Plays chess": False}),
    _check("Yes, a blue one.", {"Has a car": True, "Has a boat": False}, "Do you have a car?"),
    _check("Is Oslo cold?", {"Lives in Oslo": False}),
    _check("My son is six and I teach.", {"Son is six": True, "Is a teacher": True}),
]
