import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from schemas.validation import UnreadableReply, parse_reply

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)

awkward_text = st.lists(
    st.sampled_from([*'{}[]"\\,: \n1aé花\0', "```", "```json\n", '{"a": 1}', "[1]", "😀"])
).map("".join)
scalars = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | awkward_text
)


def holding(children):
    return st.lists(children, max_size=4) | st.dictionaries(awkward_text, children, max_size=4)


values = st.recursive(scalars, holding, max_leaves=8)
containers = holding(values)
layouts = st.fixed_dictionaries(
    {"indent": st.sampled_from([None, 0, 2]), "ensure_ascii": st.booleans()}
)
wrappings = st.sampled_from(
    [
        ("", ""),
        ("\ufeff", "\r\n"),
        ("```json\n", "\n```"),
        ("```\r\n", "\r\n```"),
        ("Here it is:\n\n```JSON\n", "\n```\nI left out {unknown} fields [1]."),
        ("Sure! Here's the result:\n", "\nLet me know if that's all."),
        ("The answer: ", ""),
        ('<think>Perhaps {"a": [</think>\n', ""),
    ]
)


@seeded
@given(values, layouts, wrappings)
def test_any_value_is_read_back_from_any_wrapping(value, layout, wrapping):
    before, after = wrapping
    assert repr(parse_reply(before + json.dumps(value, **layout) + after)) == repr(value)


@seeded
@given(containers | awkward_text, layouts, wrappings)
def test_a_value_cut_anywhere_is_refused(value, layout, wrapping):
    text = json.dumps(value, **layout)
    for length in range(len(text)):
        with pytest.raises(UnreadableReply):
            parse_reply(wrapping[0] + text[:length])


@seeded
@given(containers, layouts, st.sampled_from(["'x'", "oops", "1 2", "NaN", '"a"b"', "1]", "1}"]))
def test_a_sound_part_of_a_broken_value_is_never_returned(part, layout, fault):
    part = json.dumps(part, **layout)
    for text in (f'{{"a": {fault},\n"b":\n{part}\n}}', f"[\n{part}\n, {fault}]"):
        with pytest.raises(UnreadableReply):
            parse_reply(text)


@seeded
@given(awkward_text | st.text(st.characters()))
def test_any_text_gives_a_storable_value_or_a_storable_reason(text):
    try:
        outcome = json.dumps(parse_reply(text), ensure_ascii=False, allow_nan=False)
    except UnreadableReply as error:
        outcome = str(error)
    assert b"\0" not in outcome.encode()


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ('I found {"a": 1} in the text.', {"a": 1}),
        ('{"a": 1} is the result.', {"a": 1}),
        ('```json{"a": 1}```', {"a": 1}),
        ("```true```", True),
        ('```json\n{"a": 1}', {"a": 1}),
        ('As [1], [2] and [the guide](x) say, it is {"a": 1}.', {"a": 1}),
        ('Filling in {name} gives {"a": 1}', {"a": 1}),
        ('For the shape {"a": 0} I get:\n{"a": 1}', {"a": 1}),
        ('The shape is {"a": ...}, so:\n```json\n{"a": 1}\n```', {"a": 1}),
        ('```python\nprint({"a": 0})\n```\n{"a": 1}', {"a": 1}),
        ('{"a": 1}\nOnce more:\n{"a":1}', {"a": 1}),
        ('{"a": 1}\nConfidence: 0.9', {"a": 1}),
        ("The primes are [2, 3, 5].", [2, 3, 5]),
        ('"positive"\n\nThe review praises the food.', "positive"),
        ('"positive" is my answer.', "positive"),
        ("The answer is 42.", 42),
        ('The sentiment is "positive".', "positive"),
        ("Answer: false.", False),
    ],
)
def test_the_answer_is_told_from_what_surrounds_it(text, value):
    assert parse_reply(text) == value


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "no JSON"),
        ("I cannot help with 2 of those.", "no JSON"),
        ('<think>It could be {"a": 1}', "no JSON"),
        ('{"people": [{"name": "Ana"}, {"name": "Jo', "incomplete"),
        ('```json\n{"a": 0}\n```\nCorrected: {"a": [1], "b', "incomplete"),
        ("```json\n12", "incomplete"),
        ('{"a": 1}\n{"a": 2}', "more than one"),
        ('{"a": 1,}', "not valid JSON"),
        ('{name: "Ana", address: {"city": "Ghent"}}', "not valid JSON"),
        ('"address": {"city": "Ghent"}', "not valid JSON"),
        ('{"a": 1}, "b": 2', "not valid JSON"),
        ('{"a": "x"} y", "b": 2}', "never opened"),
        ('{"order": {"price": NaN}}', "/order/price: NaN"),
        ("Here: [1, -Infinity]", "/1: -Infinity"),
        ('{"price": 1e999}', "/price: a number is too large"),
        ("NaN", "NaN"),
        ('{"age": 1, "age": 2}', '"age" appears twice'),
        pytest.param("[" * 101 + "]" * 101, "nested more than 100", id="deep"),
        pytest.param("[" * 50_000 + "]" * 50_000, "nested more than 100", id="very deep"),
        pytest.param("9" * 5_000, "digits", id="long integer"),
    ],
)
def test_an_unreadable_reply_is_refused_with_the_reason(text, reason):
    with pytest.raises(UnreadableReply, match=reason):
        parse_reply(text)


def test_half_an_emoji_is_replaced_and_nul_is_kept():
    reply = '{"\\ud83d": "a\ud83d", "whole": "\\ud83d\\ude00", "nul": "\\u0000"}'
    assert parse_reply(reply) == {"\ufffd": "a\ufffd", "whole": "😀", "nul": "\0"}


@pytest.mark.parametrize("unit", ["{", "[", '\\"', '{"a":', "[x", "```x", " ", "\n", ": ", "1 "])
def test_a_long_run_of_rubbish_is_refused(unit):
    with pytest.raises(UnreadableReply):
        parse_reply("x" + unit * 100_000 + "x")
