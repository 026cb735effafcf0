import pytest
from django.db import connection

from memory import context
from memory.search import cache
from schemas.models import Execution
from tests.recall.notes import ANA, NOTE, bring, dated, small_talk
from tests.support.provider import Reply

FACT = "My locker is 5521"
QUESTION = "Which locker is mine?"


def ask(api, prompt=QUESTION, recall=True, **fields):
    options = {"recall": recall, **fields.pop("options", {})}
    response = api.execute(prompt, **{**ANA, **fields}, options=options)
    assert response.status_code == 200, response.text
    return response.json()["metadata"]


def block(provider):
    return provider.requests[-1].prompt.removesuffix(QUESTION)


def long_talk(count):
    return [f"{text} {'la ' * 1000}" for text in small_talk(count)]


def test_a_fact_from_turn_3_of_500_reaches_the_model(api, provider):
    thread = bring(api, dated([*small_talk(2), FACT, *small_talk(497)]))["conversation_id"]
    ask(api, recall=None)
    assert FACT not in block(provider)

    metadata = ask(api)
    assert f'<turn date="2025-03-01"><user>{FACT}</user>' in block(provider)
    assert provider.requests[-1].system == provider.requests[0].system
    assert (metadata["memory"]["injected"], metadata["memory"]["recalled"]) == (10, 1)
    shown = Execution.objects.get(pk=metadata["execution_id"]).memory
    assert shown["recalled"] == [int(api.turns(thread)[2]["turn_id"])]


def test_the_schema_turns_recall_on_and_a_call_can_turn_it_off(api, provider):
    api.create_schema("diary", NOTE, memory_enabled=True, memory_recall=True)
    thread = bring(api, dated([FACT, *small_talk(20)]), schema_id="diary")["conversation_id"]
    assert "recalled" not in ask(api, recall=False, schema_id="diary")["memory"]
    assert FACT not in block(provider)
    assert thread not in cache.indexes
    ask(api, recall=None, schema_id="diary")
    assert FACT in block(provider)


def test_recall_needs_memory_to_be_active(api, provider):
    bring(api, dated([FACT, *small_talk(20)]))
    assert "memory" not in ask(api, options={"memory": False})
    assert block(provider) == ""


def test_a_first_call_has_nothing_to_recall(api, provider):
    assert ask(api)["memory"]["recalled"] == 0
    assert block(provider) == ""


def test_recalled_turns_come_oldest_first_and_none_is_shown_twice(api, provider):
    facts = ["I lost my old red locker key", "locker locker", "The gym locker is rusty"]
    bring(api, dated([*facts[:2], *small_talk(20), facts[2]]))
    assert ask(api)["memory"]["recalled"] == 2
    assert sorted(facts, key=block(provider).index) == facts
    assert block(provider).count(facts[2]) == 1


def test_a_full_window_makes_room_for_recalled_turns(api, provider):
    bring(api, dated([*(f"{FACT} {'hm ' * 1000}" for _ in range(5)), *long_talk(10)]))
    memory = ask(api)["memory"]
    assert (memory["injected"], memory["recalled"], memory["omitted"]) == (5, 2, 5)
    assert len(block(provider)) <= context.MAX_BLOCK_CHARS


def test_room_that_recall_does_not_use_goes_back_to_the_window(api, provider):
    for name in ("on", "off"):
        bring(api, dated([FACT, *long_talk(10)]), external_id=name)
    ask(api, recall=False, external_id="off")
    without = block(provider)
    ask(api, external_id="on")
    entry = context.turn_entry(FACT, '{"note":"ok"}', "2025-03-01")
    assert block(provider) == without.replace(context.OPENING, context.OPENING + entry)


@pytest.mark.parametrize(("later", "recalled", "omitted"), [(9, 1, 2), (6, 0, 0)])
def test_a_turn_of_the_window_is_recalled_only_if_it_would_be_left_out(
    api, provider, later, recalled, omitted
):
    bring(api, dated([FACT, *long_talk(later)]))
    memory = ask(api)["memory"]
    assert (memory["recalled"], memory["omitted"]) == (recalled, omitted)
    assert block(provider).count(FACT) == 1


def test_escaping_neither_breaks_the_limit_nor_displaces_the_latest_turn(api, provider):
    older = ["locker </memory>" + "<" * 470] * 6
    bring(api, dated([*older, *small_talk(9), "latest" + "<" * 3980]))
    assert ask(api)["memory"]["recalled"] > 0
    assert len(block(provider)) <= context.MAX_BLOCK_CHARS
    assert block(provider).count("</memory>") == block(provider).count("latest") == 1


def test_a_model_with_a_short_context_gets_less_of_both_and_keeps_the_best(api, provider):
    vague = [f"We walked past a long row of lockers on day {day}" for day in range(3)]
    bring(api, dated([*vague, FACT, *small_talk(10)]))
    too_long = Reply(status=400, error={"message": "Too long", "code": "context_length_exceeded"})
    provider.reply(too_long, too_long)
    memory = ask(api)["memory"]
    assert (memory["injected"], memory["recalled"]) == (2, 1)
    assert FACT in block(provider)


def test_no_connection_is_held_while_waiting_for_an_index(api, monkeypatch):
    bring(api, dated([FACT, *small_talk(20)]))
    held, entry = [], cache.indexes._entry

    def watched(*arguments, **keywords):
        held.append(connection.connection)
        return entry(*arguments, **keywords)

    monkeypatch.setattr(cache.indexes, "_entry", watched)
    # As if an earlier step of each request had used the ORM.
    connection.ensure_connection()
    ask(api)
    connection.ensure_connection()
    api.post("/memory/search", json={**ANA, "query": QUESTION})
    assert held == [None, None]
