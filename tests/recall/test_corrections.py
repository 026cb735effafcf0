"""An outdated value never comes back without its correction."""

import pytest

from memory.search import thread_index
from tests.recall.notes import bring, turn
from tests.support.jobs import run_jobs
from tests.support.provider import Reply

TEXT = {"type": ["string", "null"]}
ORDER = {"type": "object", "properties": {"address": TEXT, "phone": TEXT, "reply": TEXT}}
SHOP = {"schema_id": "orders", "end_user_id": "ana"}
OLD = ("Meu endereço de entrega é Rua A 10", {"address": "Rua A 10"})
NEW = ("Me mudei pra Av. Paulista 900", {"address": "Av. Paulista 900"})
# Only its field ties it to the old one.
TERSE = ("Agora é Av. Paulista 900", {"address": "Av. Paulista 900"})
OTHERS = [(f"Quero {n} pizzas", {"address": None}) for n in range(10)]
REQUEST = "Mande para o meu endereço de entrega"
TOO_LONG = Reply(status=400, error={"message": "Too long", "code": "context_length_exceeded"})


@pytest.fixture
def shown(api, provider):
    api.create_schema("orders", ORDER, memory_enabled=True, memory_recall=True)
    provider.respond_with(lambda request: {"reply": "ok"})

    def after(*turns, request=REQUEST):
        dated = [
            turn(said, 60 * hour, {"reply": f"ok {hour}", **output})
            for hour, (said, output) in enumerate(turns)
        ]
        bring(api, dated, **SHOP)
        run_jobs()
        assert api.execute(request, **SHOP).json()["status"] == "SUCCESS"
        return provider.requests[-1].prompt

    return after


@pytest.mark.parametrize("new", [NEW, TERSE])
def test_the_latest_turn_that_set_the_same_field_comes_after_the_outdated_one(shown, new):
    prompt = shown(OLD, *OTHERS[:2], new, *OTHERS)
    assert prompt.index(OLD[0]) < prompt.index(new[0])
    assert prompt.count("<turn") == len(OTHERS) + 2


def test_a_correction_that_was_corrected_brings_its_own(shown):
    both = ("Agora é Av. Paulista 900, fone 111", {"address": "Av. Paulista 900", "phone": "111"})
    assert "Liga no 222" in shown(OLD, both, ("Liga no 222", {"phone": "222"}), *OTHERS)


def test_a_model_that_repeated_the_old_value_does_not_hide_the_correction(shown):
    assert TERSE[0] in shown(OLD, TERSE, ("Manda lá", OLD[1]), *OTHERS)


def test_the_latest_value_comes_alone(shown):
    assert "Rua A" not in shown(OLD, NEW, *OTHERS, request="Onde fica a Paulista?")


def test_without_a_field_a_later_turn_that_tells_of_a_change_comes_too(shown):
    assert NEW[0] in shown((OLD[0], {}), (NEW[0], {}), *OTHERS)


def test_with_vectors_only_a_change_on_the_same_subject_comes(shown, embeddings):
    said = ["Polly is my parrot", "I switched to a dog", "I changed my password"]
    prompt = shown(*((text, {}) for text in said), *OTHERS, request="Who is Polly?")
    assert [text in prompt for text in said] == [True, True, False]


def test_an_outdated_turn_stays_out_if_its_correction_does_not_fit(shown):
    huge = (f"{TERSE[0]} {'<' * 3000}", TERSE[1])
    long = [(f"{text} {'la ' * 1200}", output) for text, output in OTHERS]
    assert "Rua A" not in shown(OLD, huge, *long)


@pytest.mark.parametrize("others", [7, 10])
def test_a_shorter_retry_never_keeps_the_outdated_turn_alone(shown, provider, others):
    provider.reply(TOO_LONG, TOO_LONG)
    shown(OLD, ("Entrega rápida", {}), *OTHERS[:3], TERSE, *OTHERS[:others])
    prompts = [request.prompt for request in provider.requests]
    assert len(prompts) == 3 and OLD[0] in prompts[0]
    assert [prompt for prompt in prompts if OLD[0] in prompt and TERSE[0] not in prompt] == []


def test_the_correction_comes_before_a_long_threads_index_is_ready(shown, monkeypatch):
    monkeypatch.setattr(thread_index, "INLINE_TURNS", 5)
    monkeypatch.setattr(thread_index, "SCAN_SECONDS", 30)
    prompt = shown(OLD, TERSE, *OTHERS * 30)
    assert prompt.index(OLD[0]) < prompt.index(TERSE[0])
