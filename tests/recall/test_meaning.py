"""Recall by meaning, with a scripted embedding model."""

import pytest

from memory.models import TurnVector
from memory.search import vectors
from reliant.lib import jobs
from reliant.llm import embedders, embedding
from tests.recall.notes import ANA, NOTE, bring, dated, found, small_talk
from tests.support.jobs import run_jobs
from tests.support.provider import Reply
from tests.support.server import wait_for
from tests.support.statements import statements

PHOBIA = "I have a phobia of birds"
REQUEST = "a good pet for my apartment?"

pytestmark = pytest.mark.usefixtures("embeddings")


def indexing(api, **names):
    return api.post("/memory/search", json={**ANA, **names, "query": "x"}).json()["indexing"]


def ask(api, prompt, **options):
    response = api.execute(prompt, **ANA, options=options)
    assert response.status_code == 200, response.text
    return response.json()["metadata"]["memory"]


def test_a_turn_is_found_by_its_words_until_it_has_a_vector_and_then_by_meaning(api):
    bring(api, dated([PHOBIA, *small_talk(20)]))
    assert (found(api, "phobia"), found(api, REQUEST), indexing(api)) == ([PHOBIA], [], True)
    run_jobs()
    assert (found(api, REQUEST)[0], indexing(api)) == (PHOBIA, False)


def test_a_call_recalls_by_meaning_and_leaves_out_the_unrelated(api, provider):
    for prompt in [PHOBIA, *small_talk(15)]:
        ask(api, prompt, recall=True)
    run_jobs()
    assert ask(api, REQUEST, recall=True)["recalled"] == 1
    assert PHOBIA in provider.requests[-1].prompt
    assert ask(api, "What is the capital of Mongolia?", recall=True)["recalled"] == 0


def test_a_plain_call_embeds_nothing_and_runs_the_same_statements(api, provider, settings):
    def statements_of_a_call():
        with statements() as seen:
            ask(api, REQUEST)
        return seen

    bring(api, dated([PHOBIA, *small_talk(20)]))
    ask(api, REQUEST)
    with_a_model = statements_of_a_call()
    assert (jobs.embedding.pending_count(), provider.embedded) == (0, [])
    settings.EMBEDDING_MODEL = "none"
    assert len(statements_of_a_call()) == len(with_a_model)


def test_only_a_thread_that_is_searched_or_has_recall_on_is_embedded(api, provider):
    api.create_schema("diary", NOTE, memory_enabled=True, memory_recall=True)
    bring(api, dated(["searched"]))
    bring(api, dated(["left alone"]), end_user_id="bo")
    bring(api, dated(["recalling"]), schema_id="diary")
    found(api, "x")
    assert provider.embedded == []
    run_jobs()
    assert sorted(provider.embedded) == ["ok", "ok", "recalling", "searched"]


def test_nothing_is_indexing_without_a_model_or_a_thread(api, settings):
    assert not indexing(api)
    bring(api, dated([PHOBIA]))
    settings.EMBEDDING_MODEL = "none"
    assert not indexing(api)
    settings.EMBEDDING_MODEL = "Example/on-its-way"
    assert indexing(api) and found(api, "phobia") == [PHOBIA]


def test_changing_the_model_embeds_again(api, settings):
    bring(api, dated([PHOBIA, "Tea"]))
    for model in ("openai:first", "local:second"):
        settings.EMBEDDING_MODEL = model
        assert indexing(api) and found(api, REQUEST) == []
        run_jobs()
        assert found(api, REQUEST)[0] == PHOBIA
        assert list(TurnVector.objects.values_list("model", flat=True)) == [model] * 2


def test_a_long_thread_is_embedded_once_latest_first_and_lets_others_go_between(
    api, provider, monkeypatch
):
    monkeypatch.setattr(vectors, "JOB_TEXTS", 4)
    monkeypatch.setattr(vectors, "PAGE_VECTORS", 3)
    monkeypatch.setattr(vectors, "ASK_AGAIN_SECONDS", 0)
    bring(api, dated([PHOBIA, *small_talk(9)]))
    bring(api, dated(["Of Bo"]), end_user_id="bo")
    assert indexing(api) and indexing(api) and indexing(api, end_user_id="bo")
    run_jobs()
    said = [text for text in provider.embedded if text != "ok"]
    assert (len(said), said.index("Of Bo"), PHOBIA in said[-2:]) == (11, 4, True)
    wait_for(lambda: not indexing(api))
    assert found(api, REQUEST)[0] == PHOBIA


def test_while_the_model_fails_calls_go_by_words_and_its_work_is_done_afterwards(
    api, provider, monkeypatch, caplog
):
    monkeypatch.setattr(vectors, "ASK_AGAIN_SECONDS", 0)
    monkeypatch.setattr(embedders, "REST_SECONDS", 1)
    bring(api, dated([PHOBIA, *small_talk(20)]))
    indexing(api)
    run_jobs()
    provider.embed_with(lambda texts: Reply(status=500, error=f"Cannot embed {texts}"))
    provider.embedded.clear()
    assert [ask(api, "My phobia?", recall=True)["recalled"] for _ in range(2)] == [1, 1]
    run_jobs()
    assert provider.embedded == ["My phobia?"]
    assert embedding.problem() == "openai:test-embedding answered 500, with no vectors."
    assert "phobia" not in repr([vars(record) for record in caplog.records])

    provider.embed_with(None)
    wait_for(lambda: not embedding.embedder().has_just_failed)
    assert indexing(api)
    run_jobs()
    assert not indexing(api) and embedding.problem() is None


@pytest.mark.meaning
def test_serve_fetches_the_default_model_and_recalls_with_it(api, start_server, settings):
    server = start_server(RELIANT_EMBEDDING_MODEL="")
    served = api.at(server)
    bring(served, dated([PHOBIA, "My locker is 5521", "The report is due on Friday"]))
    wait_for(lambda: not indexing(served), seconds=300)
    assert found(served, REQUEST)[0] == PHOBIA
    assert TurnVector.objects.first().model.startswith("Xenova--all-MiniLM-L6-v2@")
