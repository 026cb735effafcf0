import io
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.core.management import CommandError, call_command
from django.db import connection
from django.utils import timezone

from memory.importing import Staging, writing
from memory.models import ConversationThread, Turn
from reliant.projects.models import EndUser
from tests.recall.notes import ANA, bring, dated, small_talk, turn, write_lines
from tests.support.server import manage

# What "ok", "ok", "ok", "tea" are stored under.
STORED_KEYS = [976021924526810585, 451036760840685347, 657073850445819811, 630890464186311238]


def stored(end_user_id="ana"):
    threads = ConversationThread.objects.filter(end_user__identifier=end_user_id)
    turns = Turn.objects.filter(thread__in=threads).order_by("created_at", "id")
    assert sum(thread.turn_count for thread in threads) == len(turns)
    return [each.input for each in turns]


def undated(texts):
    return [turn(text) for text in texts]


@pytest.fixture
def run(api, tmp_path):
    def run(records, *arguments):
        path, out = write_lines(tmp_path / "history.jsonl", records), io.StringIO()
        call_command("import_history", path, *arguments, stdout=out, verbosity=0)
        return out.getvalue()

    return run


@pytest.fixture
def small_steps(monkeypatch):
    for name, value in {"PAGE_TURNS": 2, "TRANSACTION_SECONDS": 0, "PAUSE_SECONDS": 0}.items():
        monkeypatch.setattr(writing, name, value)


def between_transactions(monkeypatch, action):
    """Run `action` once, when the first turns have been committed."""
    actions = [action]
    monkeypatch.setattr(
        writing, "sleep", lambda _: actions and Turn.objects.exists() and actions.pop()()
    )


def erase(identifier):
    people = EndUser.objects.filter(identifier=identifier)
    people.update(erased_at=timezone.now(), digest=None, identifier="")


def test_imported_turns_take_their_place_by_date_and_reach_the_model(api, provider):
    thread = api.execute("live", **ANA).json()["conversation_id"]
    result = bring(api, [turn("second", 5), turn("first", 0), turn("no date")])
    assert result == {"conversation_id": thread, "imported": 3, "skipped": 0, "truncated": 0}
    assert stored() == ["first", "second", "live", "no date"]
    assert api.turns(thread)[0]["created_at"] == "2025-03-01T09:00:00.000Z"
    api.execute("again", **ANA)
    assert "<user>first</user>" in provider.requests[-1].prompt


def test_a_turn_is_stored_exactly_as_a_call_would_store_it(api, provider):
    for said, output in [("é\0\\" * 3000, {"note": "🙂" * 5000}), ("[1]", {"note": '\0"\\'})]:
        provider.reply(output)
        called = api.execute(said, **ANA, external_id="called").json()["conversation_id"]
        imported = bring(api, [turn(said, output=output)])["conversation_id"]
    unique = {"turn_id": None, "created_at": None}
    assert [t | unique for t in api.turns(imported)] == [t | unique for t in api.turns(called)]


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (turn("x", output={"note": 1}), "turns[1].output: Does not satisfy the schema: /note"),
        ({"input": "x"}, "turns[1].output: This field is required"),
        ({**turn("x"), "created_at": "01/02/2025"}, "turns[1].created_at: '01/02/2025' could"),
        ({**turn("x"), "created_at": "2999-01-01"}, "turns[1].created_at: 2999-01-01 is in the"),
        (
            {**turn("x"), "createdAt": "2025-01-01"},
            "turns[1].createdAt: Name this field created_at",
        ),
        ("x", "turns[1]: "),
    ],
)
def test_a_bad_turn_names_its_place_and_nothing_is_stored(api, bad, message):
    response = api.post("/memory/import", json={**ANA, "turns": [turn("good"), bad]})
    assert response.status_code == 400
    assert response.json()["message"].startswith(message)
    assert not EndUser.objects.exists()


def test_another_projects_schema_is_unknown(api, other_api):
    assert other_api.post("/memory/import", json={**ANA, "turns": []}).status_code == 404


@pytest.mark.parametrize("turns", [dated, undated, lambda texts: [turn(t, 0) for t in texts]])
def test_a_history_is_added_once_and_its_repeats_are_kept(api, turns):
    said = ["ok", "ok", "ok", "tea", "ok", "tea", "ok", "ok"]
    for length in range(1, len(said) + 1):
        assert bring(api, turns(said[:length]))["imported"] == 1
        assert bring(api, turns(said[:length]))["skipped"] == length
    assert stored() == said


@pytest.mark.parametrize(
    "pieces",
    [
        "hi ok tea, milk ok bye",
        "tea thanks bye, milk thanks bye",
        "a yes yes b, c yes yes d, yes yes",
        "hi ok bye, ok bye back",
        "hi tea, hi milk, hi hi bye",
        "hi menu tea, hi menu milk, hi menu milk2 bye",
        "hi, tea, hi milk",
    ],
)
def test_undated_pieces_that_share_turns_are_each_kept_whole_and_once(api, small_steps, pieces):
    pieces = [piece.split() for piece in pieces.split(",")]
    assert [bring(api, undated(piece))["skipped"] for piece in pieces] == [0] * len(pieces)
    assert [bring(api, undated(piece))["imported"] for piece in pieces] == [0] * len(pieces)
    assert stored() == [text for piece in pieces for text in piece]


def test_each_of_two_undated_histories_of_a_thread_may_grow(api):
    for piece in ("hi menu tea", "hi menu milk", "hi menu tea bye", "hi menu milk thanks"):
        bring(api, undated(piece.split()))
    assert " ".join(stored()) == "hi menu tea hi menu milk bye thanks"


def test_dated_and_undated_turns_may_be_mixed(api):
    first, second = [turn("hi"), turn("tea", 1), turn("ok")], [turn("milk", 2), turn("ok")]
    pieces = [first[:2], first[:2], first, second, first, second]
    assert [bring(api, piece)["imported"] for piece in pieces] == [2, 0, 1, 2, 0, 0]


def test_an_undated_history_keeps_the_keys_that_are_already_in_databases(api):
    bring(api, undated(["ok", "ok", "ok", "tea"]))
    assert list(Turn.objects.order_by("pk").values_list("import_key", flat=True)) == STORED_KEYS


def test_a_history_with_a_deleted_turn_is_still_recognised(api):
    history = undated(["hi", "tea", "milk", "bye"])
    thread = bring(api, history)["conversation_id"]
    api.delete(f"/memory/threads/{thread}/turns/{api.turns(thread)[1]['turn_id']}")
    bring(api, history)
    assert stored() == ["hi", "milk", "bye"]


def test_requests_sent_together_add_a_history_once(api):
    def send(_):
        try:
            return bring(api, undated(["ok", "ok", "tea"]))["imported"]
        finally:
            connection.close()

    with ThreadPoolExecutor(6) as pool:
        assert sum(pool.map(send, range(6))) == 3
    assert stored() == ["ok", "ok", "tea"]


def test_a_file_may_mix_people_and_both_shapes(run, small_steps):
    records = [
        {**ANA, **turn("a1")},
        {"end_user_id": 7, "turns": undated(["b1", "b1", "b2"])},
        {**ANA, "external_id": None, **turn("a2")},
    ]
    assert run(records, "--schema=notes", "--dry-run").startswith("Checked 5 turns")
    assert not EndUser.objects.exists()
    assert run(records, "--schema=notes").startswith("Imported 5 turns into 2 threads; 0 already")
    assert "Imported 1 turns" in run([*records, {**ANA, **turn("a1")}], "--schema=notes")
    assert (stored(), stored("7")) == (["a1", "a2", "a1"], ["b1", "b1", "b2"])


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({**ANA, **turn("x", output=None)}, "output: Does not satisfy"),
        ({**ANA, **turn("x"), "schema_id": "none"}, "This project has no schema 'none'"),
        ({**ANA, **turn("x"), "External ID": "work"}, "External ID: Name this field external_id"),
        ([], "Not an object"),
    ],
)
def test_a_bad_last_line_is_named_and_nothing_is_imported(run, small_steps, bad, message):
    with pytest.raises(CommandError, match=f"Line 6: {message}"):
        run([*({**ANA, **each} for each in dated(small_talk(5))), bad])
    assert not EndUser.objects.exists()


def test_an_empty_file_is_not_called_a_success(run):
    with pytest.raises(CommandError, match="no turns"):
        run([])


def test_two_commands_at_once_add_a_file_once_and_show_progress(api, tmp_path):
    records = [{**ANA, "end_user_id": n % 50, **turn(f"said {n // 100}")} for n in range(2000)]
    path = write_lines(tmp_path / "history.jsonl", records)
    with ThreadPoolExecutor(2) as pool:
        for result in pool.map(lambda _: manage("import_history", path), range(2)):
            assert result.returncode == 0, result.stderr
            assert "2000/2000" in result.stderr
    assert Turn.objects.count() == 2000
    assert stored("7") == [f"said {n // 2}" for n in range(40)]


def test_an_interrupted_atomic_import_leaves_nothing(run, small_steps, monkeypatch):
    records = [{**ANA, "end_user_id": name, "turns": undated(["ok"] * 5)} for name in ("ana", "bo")]
    pages = Staging.pages
    with monkeypatch.context() as patch:
        patch.setattr(Staging, "pages", lambda *at: 1 / 0 if Turn.objects.exists() else pages(*at))
        with pytest.raises(ZeroDivisionError):
            run(records, "--atomic")
    assert not EndUser.objects.exists()
    assert run(records, "--atomic").startswith("Imported 10 turns")


def test_an_interrupted_import_says_so_and_running_it_again_finishes_it(
    run, small_steps, monkeypatch, capsys
):
    records = [{**ANA, "turns": undated(["ok"] * 5)}]
    between_transactions(monkeypatch, lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        run(records)
    assert "Stopped part-way" in capsys.readouterr().err
    assert run(records).startswith("Imported 3 turns")
    assert stored() == ["ok"] * 5


def test_people_erased_while_a_file_is_written_stay_erased(run, small_steps, monkeypatch):
    between_transactions(monkeypatch, lambda: (erase("ana"), erase("bo")))
    turns = dated(small_talk(5))
    report = run([{**ANA, "end_user_id": name, "turns": turns} for name in ("ana", "bo", "cy")])
    assert "Left out 8 turns" in report
    assert [person.identifier for person in EndUser.objects.filter(erased_at=None)] == ["cy"]
    assert Turn.objects.count() == 2 + 5


def test_the_threads_of_someone_being_erased_are_neither_listed_nor_counted(api):
    for name in ("ana", "bo"):
        bring(api, [turn("hi")], end_user_id=name)
    erase("ana")
    listed = api.get("/memory/threads").json()
    assert [each["end_user_id"] for each in listed["threads"]] == ["bo"]
    assert listed["pagination"]["total"] == 1


def test_a_thread_deleted_while_it_is_written_stays_deleted(api, run, small_steps, monkeypatch):
    between_transactions(
        monkeypatch, lambda: api.delete(f"/memory/threads/{ConversationThread.objects.get().pk}")
    )
    assert "Left out 3 turns" in run([{**ANA, "turns": dated(small_talk(5))}])
    assert not ConversationThread.objects.exists()


def test_a_person_erased_while_their_turns_are_checked_stays_erased(api, monkeypatch):
    bring(api, [turn("before")])
    seal = Staging.seal
    monkeypatch.setattr(Staging, "seal", lambda staging: (erase("ana"), seal(staging)))
    assert api.post("/memory/import", json={**ANA, "turns": [turn("after")]}).status_code == 409
    assert not Turn.objects.filter(input="after").exists()
