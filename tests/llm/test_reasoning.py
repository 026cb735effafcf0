import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reliant.llm.reasoning import AnswerStream, without_reasoning

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)

DRAFT = 'He is 6" tall, and `</think>` ends this.\n```json\n{"city": "York"}\n```'
OPENED = [
    *(f"<{tag}>DRAFT</{tag}>\n\nANSWER" for tag in ("think", "Thinking", "THOUGHT", "reasoning")),
    "\ufeff\n <think>\nDRAFT\n</think>\n<thought>DRAFT</thought>ANSWER",
    "[THINK]DRAFT[/THINK]ANSWER",
    "◁think▷DRAFT◁/think▷ANSWER",
    "<|open|>think<|sep|>DRAFT<|close|>think<|sep|><|open|>response<|sep|>ANSWER"
    "<|close|>response<|sep|><|close|>message<|sep|>",
    "<seed:think>DRAFT</seed:think>ANSWER",
    "<mm:think>DRAFT</mm:think>ANSWER",
    "<|START_THINKING|>DRAFT<|END_THINKING|><|START_RESPONSE|>ANSWER<|END_RESPONSE|>",
    "Here is my thought process:\nDRAFT\nHere is my response:\nANSWER",
    "<think>DRAFT</think><response>ANSWER</response>",
    "<think>\nDRAFT\n</think>\n<answer>\nANSWER</answer>",
    "<|channel>thought\nDRAFT<channel|>ANSWER",
    "<|channel|>analysis<|message|>DRAFT<|end|><|start|>assistant<|channel|>final<|message|>ANSWER",
    "<|channel|>final <|constrain|>json<|message|>ANSWER<|return|>",
    "analysisDRAFTassistantfinalANSWER",
    "Here are my reasoning steps:\nDRAFT\n[BEGIN FINAL RESPONSE]\nANSWER[END FINAL RESPONSE]",
    "<|inner_prefix|>DRAFT<|inner_suffix|>ANSWER",
    "</think>ANSWER",
]
UNOPENED = [
    "DRAFT\n</think>\n\nANSWER",
    "DRAFT\nSo be it.</think>ANSWER",
    "DRAFT</think>ANSWER",
    "DRAFT\nSo be it. [/THINK] ANSWER",
    "DRAFT<|end|><|start|>assistant<|channel|>final<|message|>ANSWER",
    "<think>A </think> ends this. DRAFT\n</think>\nANSWER",
]
QUOTED = [
    '{"tag": "<think>x</think>"}',
    '{\n "a": "Done.</think> \\"Yes.\\" <think>",\n "b": "\\\\", "c": "</think>"\n}',
    "Models write <think> first and </think> last.",
    "Models write <think>their plan.</think> Then they answer.",
    "<think> is the tag that opens a model's reasoning.",
    "<think>...</think> holds the reasoning.",
    "`<think>` opens it. `</think>` closes it.",
    "Like this.\n```\n<think>\nplan\n</think>\nanswer\n```\nThat is all.",
    "It opens with:\n<think>\nThat is all.",
    "It closes with:\n</think>\nThat is all.",
    "The last tag (</think>) closes it, and <|end|> ends a message.",
    "Here is my thought process: buy low, sell high.",
    "Analysis shows a rise.",
    "<answer>42</answer>",
    " \n",
]


def streamed(text, size):
    stream = AnswerStream()
    pieces = [stream.feed(text[start : start + size]) for start in range(0, len(text), size)]
    return "".join(pieces) + stream.finish(), stream.text


@pytest.mark.parametrize("answer", ['{"city": "Leeds </think>"}', "Try `<think>`, Ana."])
@pytest.mark.parametrize("form", OPENED + UNOPENED)
def test_only_the_answer_is_left(form, answer):
    text = form.replace("DRAFT", DRAFT).replace("ANSWER", answer)
    assert without_reasoning(text) == answer
    for size in (1, 3, 50):
        shown, kept = streamed(text, size)
        assert kept == answer
        assert shown == answer if form in OPENED else shown.endswith(answer)


@pytest.mark.parametrize("text", QUOTED)
def test_a_quoted_mark_is_part_of_the_answer(text):
    assert without_reasoning(text) == text
    assert streamed(text, 1) == (text, text)


def test_reasoning_after_the_answer_has_begun_is_left_out():
    assert without_reasoning("Hello! <think>Be kind.</think>How are you?") == "Hello! How are you?"


def test_reasoning_that_never_ends_leaves_no_answer():
    assert streamed("<thought>It could be York", 2) == ("", "")


def test_plain_pieces_are_not_held_back():
    stream, pieces = AnswerStream(), ["Hello", " there,", " a < b", " [1]."]
    assert [stream.feed(piece) for piece in pieces] == pieces


fragments = st.lists(
    st.sampled_from(
        [
            *'"`\\\n .:a<',
            "```",
            "<think>",
            "</think>",
            "<answer>",
            "</answer>",
            "<|end|>",
            " is ",
            "analysis",
            "assistantfinal",
            "[THINK]",
            "[/THINK]",
            "...",
            "x" * 40,
        ]
    ),
    max_size=14,
).map("".join)


@seeded
@given(fragments, st.integers(1, 9))
def test_the_answer_does_not_depend_on_how_the_reply_was_cut(text, size):
    assert streamed(text, size)[1] == without_reasoning(text)


@seeded
@given(st.dictionaries(fragments, st.lists(fragments, max_size=2)), st.sampled_from([None, 1]))
def test_json_is_never_changed(value, indent):
    text = json.dumps(value, indent=indent)
    assert without_reasoning(text) == text
