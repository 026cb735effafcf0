"""Seeded property tests of scope isolation and the two limits."""

import json
import re
from itertools import count

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=20,
    suppress_health_check=list(HealthCheck),
)
fresh = count()

# Ids that a careless comparison, join or LIKE would confuse.
LOOKALIKES = [
    "ines_k",
    "ines-k",
    "Ines_k",
    "ines_k ",
    "ines%",
    "é",
    "e\u0301",
    "a:b",
    "a",
    "b",
    " ",
]
scopes = st.tuples(
    st.booleans(),
    st.sampled_from(["one", "two"]),
    st.sampled_from(LOOKALIKES),
    st.sampled_from(["", *LOOKALIKES[-4:]]),
)


@pytest.fixture
def echo(api, other_api, provider):
    for client in api, other_api:
        for slug in "one", "two":
            client.create_schema(slug, {"type": "string"}, memory_enabled=True, memory_window=100)


def test_a_prompt_holds_exactly_the_earlier_turns_of_its_own_scope(api, other_api, provider, echo):
    said = {}

    @seeded
    @given(st.lists(scopes, min_size=5, max_size=15))
    def check(calls):
        for scope in calls:
            ours, slug, person, thread = scope
            word = f"word{next(fresh)}"
            provider.reply(f'"{word}"')
            client = api if ours else other_api
            client.execute(word, slug, end_user_id=person, external_id=thread, provider="local")
            said.setdefault(scope, []).append(word)
            assert set(re.findall(r"word\d+", provider.requests[-1].text)) == set(
                said[scope][-101:]
            )

    check()


@seeded
@given(st.integers(1, 9000), st.integers(0, 9000), st.sampled_from("aé😀<"))
@example(2000, 1998, "a")
@example(2001, 1998, "a")
@example(3997, 2, "a")
@example(1, 3998, "a")
def test_a_stored_turn_is_at_most_4000_characters(api, provider, echo, said, answered, letter):
    prompt, output = letter * said, letter * answered
    provider.reply(f'"{output}"')

    reply = api.execute(prompt, "one", end_user_id=next(fresh), provider="local").json()

    [turn] = api.turns(reply["conversation_id"])
    whole = json.dumps(output, ensure_ascii=False)
    kept = (
        turn["output"]
        if turn["output_truncated"]
        else json.dumps(turn["output"], ensure_ascii=False)
    )
    assert reply["output"] == output
    assert len(turn["input"]) + len(kept) == min(4000, said + len(whole))
    assert (
        turn["truncated"] == reply["metadata"]["memory"]["truncated"] == (said + len(whole) > 4000)
    )
    for stored, original in (turn["input"], prompt), (kept, whole):
        assert len(stored) >= min(2000, len(original))
        assert stored == original or (
            stored.endswith("…[truncated]") and original.startswith(stored[:-12])
        )


@settings(seeded, max_examples=10)
@given(st.lists(st.tuples(st.integers(1000, 4500), st.sampled_from("a<")), min_size=4, max_size=12))
def test_the_block_is_at_most_24000_characters_and_drops_the_oldest(api, provider, echo, turns):
    person = next(fresh)
    provider.respond_with(lambda request: '"ok"')
    for number, (length, letter) in enumerate(turns):
        api.execute(f"#{number}#{letter * length}", "one", end_user_id=person, provider="local")

    reply = api.execute("now", "one", end_user_id=person, provider="local").json()

    block = provider.requests[-1].prompt.removesuffix("now")
    shown = [int(number) for number in re.findall(r"#(\d+)#", block)]
    omitted = reply["metadata"]["memory"]["omitted"]
    assert len(block) <= 24_000
    assert shown == list(range(omitted, len(turns)))
    assert reply["metadata"]["memory"]["injected"] == len(shown) > 0
    if omitted:
        left_out = api.turns(reply["conversation_id"])[omitted - 1]["input"]
        assert len(block) + len(left_out.replace("<", "&lt;")) + 100 > 24_000
