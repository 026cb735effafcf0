"""Find the one JSON value in a model's reply.

The text is read once from left to right. Whatever opens a value is passed over as a whole, sound
or not, so a part of a broken or cut value is never taken for the answer. Nothing is repaired.
"""

import json
import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import IntEnum
from itertools import islice
from typing import Any, NamedTuple

from reliant.lib.jsontext import InvalidJSON, dumps, loads
from reliant.lib.text import encodable
from reliant.llm.reasoning import without_reasoning
from schemas.validation.faults import Path, describe

MAX_CANDIDATES = 1_000
# Each of these costs a validation.
MAX_RIVALS = 20

_CUT = "The reply's JSON is incomplete: it ends before a string, object or array is closed."
_UNOPENED = "The reply is not valid JSON: it closes a bracket that was never opened."
_NO_JSON = "The reply holds no JSON value."
_SEVERAL = "The reply holds more than one JSON value; exactly one is needed."

# The closing quote is optional so that an unclosed string costs one pass, not one for each quote.
_STRING = r'"[^"\\\n]*(?:\\.[^"\\\n]*)*(?P<closed>")?'
_LITERAL = r"-?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?|true|false|null|NaN|-?Infinity"
_START = re.compile(
    r"(?P<fence>`{3,})|(?P<stray>[}\]])"
    r"|(?P<margin>^[ \t]*)?(?P<opener>[{\[])"
    rf"|(?:(?P<line>^)|: | is )[ \t]*(?P<scalar>{_STRING}|(?:{_LITERAL})(?=\.?[ \t\r]*$))",
    re.MULTILINE,
)
_BRACKETS = re.compile(rf"{_STRING}|(?P<open>[{{\[]+)|(?P<close>[}}\]]+)")
_FENCE_END = re.compile(rf"{_STRING}|(?P<fence>`{{3,}})")
_LANGUAGE = re.compile(r"[ \t]*(?!(?:true|false|null|NaN|Infinity)\b)([A-Za-z][\w+-]*)")
_LOOKS_LIKE_JSON = re.compile(
    rf"""\{{\s*(?:["'}}/]|\w+\s*:|\Z)|\[\s*(?:["'{{\[\]/]|(?:{_LITERAL})\s*(?:[,\]]|\Z)|\Z)"""
)
_GOES_ON = re.compile(r"""\s*(?:,\s*(?:["{\[\d]|\Z)|"[^"\n]*"\s*:)""")
_LINE_END = re.compile(r"[ \t\r]*$", re.MULTILINE)
_SENTENCE_END = re.compile(r"\.?[ \t\r]*$", re.MULTILINE)
_CITATION = re.compile(r"\[[\d, ]*\]")
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")


class UnreadableReply(ValueError):
    """Its text is written for the model, to be fed back."""


class _Standing(IntEnum):
    """How clearly a piece of the reply is offered as the answer."""

    CITATION = 0
    LABELLED_SCALAR = 1
    LONE_SCALAR = 2
    IN_A_SENTENCE = 3
    ON_ITS_OWN_LINES = 4
    FENCED = 5


class _Candidate(NamedTuple):
    standing: _Standing
    text: str


_STRAY_BRACKET = _Candidate(_Standing.IN_A_SENTENCE, "")


def _decode(text: str) -> Any:
    value = loads(text)
    return loads(dumps(value)) if _SURROGATE_ESCAPE.search(text) else value


def _path_to_non_finite(value: Any) -> Path | None:
    if isinstance(value, dict | list):
        for step, child in value.items() if isinstance(value, dict) else enumerate(value):
            if (rest := _path_to_non_finite(child)) is not None:
                return (step, *rest)
    return () if isinstance(value, float) and not math.isfinite(value) else None


def _invalid(text: str, error: InvalidJSON) -> UnreadableReply:
    try:
        path = _path_to_non_finite(json.loads(text))
    except (ValueError, RecursionError):
        path = None
    named = path is not None and "number" in str(error)
    reason = describe(path or (), str(error)) if named else error
    return UnreadableReply(encodable(f"The reply is not valid JSON: {reason}."))


def _read_fence(text: str, start: int) -> tuple[_Candidate | None, int]:
    language = _LANGUAGE.match(text, start)
    start = language.end() if language else start
    closing = next((token for token in _FENCE_END.finditer(text, start) if token["fence"]), None)
    stop, end = closing.span() if closing else (len(text), len(text))
    body = text[start:stop].strip()
    if not closing and body[-1:].isdigit():
        raise UnreadableReply(_CUT)
    marked_json = language and language[1].lower().startswith("json")
    opens_a_value = body.startswith(("{", "[", '"')) or re.fullmatch(_LITERAL, body)
    return (_Candidate(_Standing.FENCED, body) if marked_json or opens_a_value else None), end


def _end_of_brackets(text: str, start: int) -> int | None:
    unclosed = 0
    for token in _BRACKETS.finditer(text, start):
        if token["open"]:
            unclosed += len(token["open"])
        elif token["close"]:
            if len(token["close"]) >= unclosed:
                return token.start() + unclosed
            unclosed -= len(token["close"])
    return None


def _read_brackets(text: str, found: re.Match[str]) -> tuple[_Candidate | None, int]:
    start = found.start("opener")
    end = _end_of_brackets(text, start)
    if not _LOOKS_LIKE_JSON.match(text, start):
        return None, end or len(text)
    if end is None:
        raise UnreadableReply(_CUT)
    if found["margin"] is not None and _LINE_END.match(text, end):
        standing = _Standing.ON_ITS_OWN_LINES
    elif _CITATION.fullmatch(text, start, end):
        standing = _Standing.CITATION
    else:
        standing = _Standing.IN_A_SENTENCE
    # If a bracket closed too early, decoding what follows along with it reports that.
    more = _GOES_ON.match(text, end)
    return _Candidate(standing, text[start : more.end() if more else end]), end


def _read_scalar(text: str, found: re.Match[str]) -> tuple[_Candidate | None, int]:
    start, end = found.span("scalar")
    begins_line = found["line"] is not None
    if text[start] == '"' and not found["closed"]:
        raise UnreadableReply(_CUT)
    if begins_line and text.startswith(":", end):
        # A member of an object that has lost its braces.
        return _Candidate(_Standing.IN_A_SENTENCE, text[start : end + 1]), end
    if begins_line and _LINE_END.match(text, end):
        return _Candidate(_Standing.LONE_SCALAR, text[start:end]), end
    opens_a_sentence = begins_line and found["closed"]
    if opens_a_sentence or (not begins_line and _SENTENCE_END.match(text, end)):
        return _Candidate(_Standing.LABELLED_SCALAR, text[start:end]), end
    return None, end


def _candidates(text: str) -> Iterator[_Candidate]:
    position = 0
    while found := _START.search(text, position):
        if found["fence"]:
            candidate, position = _read_fence(text, found.end())
        elif found["stray"]:
            candidate, position = _STRAY_BRACKET, found.end()
        elif found["opener"]:
            candidate, position = _read_brackets(text, found)
        else:
            candidate, position = _read_scalar(text, found)
        if candidate:
            yield candidate


def _has_rival(answer: Any, candidates: list[_Candidate], fits: Callable[[Any], bool]) -> bool:
    """Layout does not tell a draft from its correction, so only the schema can rule one out."""
    rivals = {}
    for candidate in candidates:
        with suppress(InvalidJSON):
            value = _decode(candidate.text)
            rivals[_identity(value)] = value
    del rivals[_identity(answer)]
    return len(rivals) > MAX_RIVALS or any(map(fits, rivals.values()))


def _identity(value: Any) -> str:
    return json.dumps(value, sort_keys=True)


def _pick(text: str, fits: Callable[[Any], bool] | None) -> Any:
    candidates = list(islice(_candidates(text), MAX_CANDIDATES + 1))
    if len(candidates) > MAX_CANDIDATES:
        raise UnreadableReply(_SEVERAL)
    if not candidates:
        raise UnreadableReply(_NO_JSON)
    best = max(standing for standing, _ in candidates)
    # Outside a fence, any broken object or array may be what the best piece fell out of.
    must_be_sound = best if best == _Standing.FENCED else min(best, _Standing.IN_A_SENTENCE)
    answers: dict[str, Any] = {}
    for candidate in candidates:
        if candidate.standing < must_be_sound:
            continue
        if candidate is _STRAY_BRACKET:
            raise UnreadableReply(_UNOPENED)
        try:
            value = _decode(candidate.text)
        except InvalidJSON as error:
            raise _invalid(candidate.text, error) from None
        if candidate.standing == best:
            answers.setdefault(_identity(value), value)
    answer = answers.popitem()[1]
    if answers or (fits and _has_rival(answer, candidates, fits)):
        raise UnreadableReply(_SEVERAL)
    return answer


def parse_reply(text: str, fits: Callable[[Any], bool] | None = None) -> Any:
    """The JSON value that is the whole reply, is in a fenced block, or has prose around it.

    The reply is refused if it also holds a different value that `fits`.
    """
    text = encodable(text)
    try:
        return _decode(text)
    except InvalidJSON:
        text = text.removeprefix("\ufeff")
    return _pick(without_reasoning(text), fits)
