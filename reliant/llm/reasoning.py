"""Tell a model's answer from the reasoning that a server left in the same text.

A mark counts in any letter case, unless it is only quoted: in a string, in Markdown code or in
the middle of a sentence. A closing mark may come with no opening one, since some chat templates
write that themselves.
"""

import re

_TAGS = ("think", "thinking", "thought", "thoughts", "reasoning", "scratchpad")
_VENDOR_TAGS = ("seed:think", "mm:think", "longcat_think", "think:opensource")
# Each opening mark, with the marks that close it.
_BLOCKS = {
    **{f"<{tag}>": (f"</{tag}>",) for tag in _TAGS + _VENDOR_TAGS},
    "[think]": ("[/think]",),  # Mistral
    "◁think▷": ("◁/think▷",),  # Kimi
    "<|open|>think<|sep|>": ("<|close|>think<|sep|>",),  # Kimi K3
    "<|start_thinking|>": ("<|end_thinking|>",),  # Cohere
    "<|channel>thought": ("<channel|>",),  # Gemma
    "<|channel|>analysis": ("<|channel|>final",),  # gpt-oss
    "<|inner_prefix|>": ("<|inner_suffix|>",),  # Apertus
    "<|begin_of_thought|>": ("<|end_of_thought|>",),  # OpenThinker
}
# These are ordinary words too, so they count only at the very start, and only if they are closed.
_WORDED_BLOCKS = {
    "here is my thought process:": ("here is my response:", "here's my response:"),  # Granite
    "here's my thought process:": ("here is my response:", "here's my response:"),
    "here are my reasoning steps:": ("[begin final response]",),  # Apriel
    "analysis": ("assistantfinal",),  # gpt-oss, from a server that drops special tokens
}
_CLOSINGS = {mark for marks in _BLOCKS.values() for mark in marks} | {"[begin final response]"}
# What some models put round the answer that follows their reasoning.
_ANSWER_TAGS = {"<answer>": "</answer>", "<response>": "</response>"}
_CONTROL_TOKENS = {
    *("<|start|>assistant", "<|constrain|>json", "<|message|>", "<|end|>", "<|return|>"),
    *("<|start_response|>", "<|end_response|>", "<|start_text|>", "<|end_text|>"),
    *("<|open|>response<|sep|>", "<|close|>response<|sep|>", "<|close|>message<|sep|>"),
    *("<|begin_of_solution|>", "<|end_of_solution|>", "[end final response]"),
}
_MARKS = {*_BLOCKS, *_CLOSINGS, *_ANSWER_TAGS, *_ANSWER_TAGS.values(), *_CONTROL_TOKENS}
_TELLTALES = (*_BLOCKS, *_CLOSINGS, *_CONTROL_TOKENS, *_WORDED_BLOCKS)
_LONGEST = max(map(len, _TELLTALES))
_UNFINISHED = {mark[:length] for mark in _MARKS for length in range(1, len(mark))}


def _any_of(*marks: str) -> str:
    return f"(?ai:{'|'.join(map(re.escape, sorted(marks)))})"


_TOKEN = re.compile(rf'(?=[<\[◁])(?P<mark>{_any_of(*_MARKS)})|\\["\\]|["\n]|`{{1,3}}')
_WORDED_OPENING = re.compile(rf"[ \t\ufeff]{{0,8}}({_any_of(*_WORDED_BLOCKS)})(?:(?<=:)|(?=\w))")
# A closing mark straight after a single backtick is one that the reasoning quotes.
_END_OF = {
    opening: re.compile(rf"(?<![^`]`){_any_of(*closings)}")
    for opening, closings in (_BLOCKS | _WORDED_BLOCKS).items()
}
# "<think> is a tag that…"
_SPOKEN_OF = re.compile(r" (?:is|are|and|or|tags?|marks?|opens|starts|means) | ?(?:\.\.\.|…) ?<")
_SPOKEN_OF_LENGTH = 8
_BLANK = " \t\r\n\ufeff"
_SENTENCE_ENDS = frozenset(".!?。！？}]")


def without_reasoning(text: str) -> str:
    if not any(map(text.lower().__contains__, _TELLTALES)):
        return text
    stream = AnswerStream()
    stream.feed(text)
    stream.finish()
    return stream.text


class AnswerStream:
    """Takes a reply in pieces, and gives back only its answer.

    After `finish`, `text` is the same however the reply was cut. So are the pieces given back,
    joined, except when a closing mark with no opening shows that earlier ones were reasoning.
    """

    def __init__(self) -> None:
        # Text not yet decided on, after two characters that a pattern may look back at.
        self._held = "  "
        self._answer: list[str] = []
        self._given = 0
        self._reasoned = False
        self._answer_end = ""
        # The open block: its mark, and its text so far if that is answer should it never close.
        self._opening = ""
        self._unless_closed: list[str] | None = None
        # Where the answer stands: its last visible character, and the blanks since.
        self._last = ""
        self._gap = ""
        self._quote = ""
        self._line_quotes_opening = False

    @property
    def text(self) -> str:
        return "".join(self._answer)

    def feed(self, piece: str) -> str:
        """The answer text that this piece makes certain, which may be none."""
        self._held += piece
        self._read(more_to_come=True)
        return self._give() if self._last else ""

    def finish(self) -> str:
        """The answer text that was still held back."""
        self._read(more_to_come=False)
        if self._opening and self._unless_closed is not None:
            self._answer += [*self._unless_closed, self._held[2:]]
        self._opening, self._held = "", "  "
        return self._give()

    def _give(self) -> str:
        fresh, self._given = self._answer[self._given :], len(self._answer)
        return "".join(fresh)

    def _read(self, *, more_to_come: bool) -> None:
        text, position = self._held, 2
        while True:
            if self._opening:
                reached = self._read_reasoning(text, position)
            else:
                reached = self._read_answer(text, position, more_to_come)
            if reached == position:
                break
            position = reached
        self._held = text[position - 2 :]

    def _read_reasoning(self, text: str, start: int) -> int:
        if closing := _END_OF[self._opening].search(text, start):
            self._opening, self._reasoned = "", True
            if not self._last:
                self._forget_answer()
            return closing.end()
        stop = max(start, len(text) - _LONGEST)
        if self._unless_closed is not None:
            self._unless_closed.append(text[start:stop])
        return stop

    def _read_answer(self, text: str, start: int, more_to_come: bool) -> int:
        if not self._last and not self._reasoned:
            if worded := _WORDED_OPENING.match(text, start):
                self._opening, self._unless_closed = worded[1].lower(), [worded[0]]
                return worded.end()
            begun = text[start : start + 2 * _LONGEST].lstrip(_BLANK).lower()
            if more_to_come and begun and any(words.startswith(begun) for words in _WORDED_BLOCKS):
                return start
        token = _TOKEN.search(text, start)
        if not token:
            stop = _start_of_unfinished_token(text, start) if more_to_come else len(text)
            self._write(text[start:stop])
            return stop
        self._write(text[start : token.start()])
        mark = (token["mark"] or "").lower()
        needed = _SPOKEN_OF_LENGTH if mark in _BLOCKS else int(token[0] in ("`", "``"))
        if more_to_come and len(text) - token.end() < needed:
            return token.start()
        if not mark:
            self._follow_quotes(token[0])
        elif not self._quote and self._obey(mark, token):
            return token.end()
        self._line_quotes_opening |= mark in _BLOCKS
        self._write(token[0])
        return token.end()

    def _obey(self, mark: str, token: re.Match[str]) -> bool:
        """Act on a mark outside quotes. False if it is only part of a sentence."""
        begins_line = not self._last or "\n" in self._gap
        begins_sentence = begins_line or self._last in _SENTENCE_ENDS
        attached = not self._gap and self._last not in "('‘“*" and not self._line_quotes_opening
        if mark in _BLOCKS:
            if not begins_sentence or _SPOKEN_OF.match(token.string, token.end()):
                return False
            self._opening, self._unless_closed = mark, [token[0]] if self._last else None
        elif mark in _CLOSINGS:
            quoted = self._line_quotes_opening or self._last == ":"
            if quoted or not (begins_sentence or attached):
                return False
            self._reasoned = True
            self._forget_answer()
        elif mark in _ANSWER_TAGS and self._reasoned and not self._last:
            self._answer_end = _ANSWER_TAGS[mark]
        else:
            is_framing = mark in _CONTROL_TOKENS or mark == self._answer_end
            return is_framing and (begins_sentence or attached)
        return True

    def _follow_quotes(self, token: str) -> None:
        if token == "\n":
            self._line_quotes_opening = False
            if self._quote != "```":
                self._quote = ""
        elif token == self._quote:
            self._quote = ""
        elif not self._quote and not token.startswith("\\"):
            inches = token == '"' and not self._gap and self._last.isalnum()
            self._quote = "" if inches else token

    def _write(self, text: str) -> None:
        if self._reasoned and not self._last:
            text = text.lstrip(_BLANK)
        if visible := text.rstrip(_BLANK):
            self._last, self._gap = visible[-1], text[len(visible) :]
        elif text and "\n" not in self._gap:
            self._gap = text
        self._answer.append(text)

    def _forget_answer(self) -> None:
        self._answer, self._given, self._last, self._gap = [], 0, "", ""


def _start_of_unfinished_token(text: str, start: int) -> int:
    for position in range(max(start, len(text) - _LONGEST), len(text)):
        if text[position:] == "\\" or text[position:].lower() in _UNFINISHED:
            return position
    return len(text)
