import io
import json
import tracemalloc
import zipfile

import pytest
from django.core.management import CommandError

from memory.models import ConversationThread, StoreFact
from reliant.lib import json_documents
from reliant.lib.text import encodable
from reliant.projects.models import EndUser
from tests.importing.samples import (
    MARCH,
    chat,
    conversation,
    dates,
    day,
    edge,
    facts,
    memory,
    node,
    said,
    turns,
    zep,
)

CHATGPT, OPENAI, LANGCHAIN, ZEP = (
    f"--from {name} --end-user-id ana" for name in ("chatgpt", "openai", "langchain", "zep")
)
HI = [said("user", "Hi"), said("assistant", "Hello")]


def zipped(files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content if type(content) is bytes else json.dumps(content))
    return packed.getvalue()


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


@pytest.mark.parametrize(
    "file",
    [
        {"results": [memory("Likes tea")]},
        [memory("Likes tea")],
        lines(memory("Likes tea")),
        {"results": [{"id": "1", "memory": "Likes tea", "createdAt": day(1), "user_id": "ana"}]},
        [{"count": 1, "results": [{"memory": "Likes tea", "userId": "ana", "createdAt": day(1)}]}],
        b"\xef\xbb\xbf" + json.dumps([memory("Likes tea")], indent="\t").encode(),
    ],
)
def test_each_shape_of_mem0_keeps_its_person_and_date(run, file):
    assert run("--from mem0", file).startswith("Imported 1 facts; 0 already")
    assert (facts(), StoreFact.objects.get().said_at.isoformat()) == (["Likes tea"], day(1))


def test_mem0_says_what_it_leaves_out_and_keeps_people_apart(run):
    records = [
        memory("Likes tea", 1, updated_at=day(9), expiration_date="2999-01-01"),
        memory("Has a cold", 2, expiration_date="2025-04-01"),
        memory("Plays chess", 3, user_id=7, created_at=None),
        memory("Be brief", 4, user_id=None, agent_id="bot"),
        memory("Try yoga", 5, attributed_to="assistant"),
        {"id": "bare"},
    ]
    report = run("--from mem0", {"count": 40, "next": "page2", "results": records})
    assert (facts(), facts(retired=True), facts(7)) == (
        ["Likes tea"],
        ["Has a cold"],
        ["Plays chess"],
    )
    assert StoreFact.objects.get(text="Likes tea").said_at.isoformat() == day(9)
    for words in ("no person: 1", "not the person: 1", "no text: 1", "counted 40", "not expire"):
        assert words in report


def test_twenty_memories_may_be_only_the_first(run):
    page = {"results": [memory(f"Fact {n}", n) for n in range(1, 21)]}
    assert "top_k" in run("--from mem0", page)


def test_end_user_id_serves_only_records_that_name_nobody(run):
    report = run("--from mem0 --end-user-id bo", [memory("Hers"), memory("His", 2, user_id=None)])
    assert (facts(), facts("bo")) == (["Hers"], ["His"])
    assert "despite --end-user-id" in report


def test_zep_3_names_its_person_after_its_messages(run):
    messages = [zep("user", "Hi", 0), zep("tool", "42", 1), zep("norole", "?", 2)]
    messages.append({"uuid_": "u3", "created_at": day(1, 3), **said("assistant", "Hello")})
    report = run("--from zep", {"messages": messages, "total_count": 9, "user_id": "ana"})
    assert (turns(), dates()) == ([("Hi", "Hello")], [day(1)])
    assert "tool calls and results: 1" in report and "counted 9" in report
    assert "the role 'norole', which is neither user nor assistant: 1" in report


def test_zep_4_is_joined_to_its_threads_and_users_in_any_order(run):
    def item(role, text, minute, thread):
        when = {"reference_time": day(1, minute), "created_at": day(20)}
        return zep(role, text, minute, thread_uuid=thread, **when)

    newer = {"items": [item("assistant", "Hello", 2, "t1"), item("user", "Yo", 1, "t2")]}
    older = {"items": [item("user", "Yo", 1, "t2"), item("user", "Hi", 0, "t1")]}
    threads = {"items": [{"uuid": "t1", "user_uuid": "a"}, {"uuid": "t2", "user_uuid": "b"}]}
    users = {"items": [{"uuid": "a", "user_id": "ana"}, {"uuid": "b", "user_id": "bo"}]}
    for options, files in (("--from zep", [newer]), (ZEP, [newer, threads])):
        with pytest.raises(CommandError, match="threads and users"):
            run(options, *files)
    run("--from zep", newer, users, older, threads)
    assert (turns(), turns("bo")) == ([("Hi", "Hello")], [("Yo", "")])
    assert dates() == [day(1), day(1, 1)]


@pytest.mark.parametrize("wrap", [list, lambda edges: {"items": edges, "next_cursor": None}])
def test_zep_edges_that_have_ended_are_history(run, wrap):
    edges = [edge("Lives in Riga", invalid_at=day(5)), edge("Is a nurse", 2, expired_at=day(6))]
    run(ZEP, wrap([*edges, edge("Rents a flat", 3, invalid_at="2999-01-01")]))
    assert (facts(), facts(retired=True)) == (["Rents a flat"], ["Lives in Riga", "Is a nurse"])


def test_chatgpt_keeps_what_was_said_on_the_branch_last_seen(run):
    audio = {"content_type": "audio_transcription", "text": "and this"}
    record = conversation(
        "c",
        node("system", "Be kind"),
        node("user", "About me", metadata={"is_visually_hidden_from_conversation": True}),
        node("user", {"content_type": "image_asset_pointer"}, "See", audio, kind="multimodal_text"),
        node("assistant", "search()", recipient="web"),
        node("tool", "Results"),
        node("assistant", kind="thoughts"),
        node("assistant", "A cat", at=MARCH + 60.5),
        node("user", "Half \ude00 \0"),
        node("assistant", "One"),
        node("assistant", "Two"),
    )
    record["mapping"]["edit"] = {"parent": "c-7", "message": node("user", "Abandoned")}
    record["mapping"]["c-0"]["parent"] = "c-10"
    report = run(CHATGPT, [record, chat("secret", is_do_not_remember=True)])
    assert turns() == [("See\nand this", "A cat"), ("Half \ufffd \ufffd", "One\n\nTwo")]
    assert dates() == [day(1), "2025-03-01T09:01:00.500000+00:00"]
    for words in ("replaced: 1", "remembered: 1", "hides: 1", "results: 2", "images: 1", "code: 1"):
        assert words in report


def test_a_conversation_with_no_current_node_is_not_lost(run):
    run(CHATGPT, [chat("c", current_node=None)])
    assert turns() == [("Hi", "Hello")]


def test_chatgpt_gives_the_same_from_a_zip_and_from_its_files(run):
    first, second = [chat("new", "Later", at=MARCH + 99)], [chat("old")]
    files = {"x/conversations-000.json": first, "x/conversations-001.json": second}
    others = {"shared_conversations.json": [{}], "__MACOSX/._conversations.json": b"\0"}
    assert run(CHATGPT, zipped(files | others)).startswith("Imported 2 turns into 1 threads")
    assert run(CHATGPT, second, first, first).startswith("Imported 0 turns")
    assert turns() == [("Hi", "Hello"), ("Later", "Hello")]


@pytest.mark.parametrize(
    "file",
    [
        lines({"messages": [said("system", "Be kind"), *HI], "tools": []}),
        HI,
        lines(*HI),
        [HI, HI],
        [{"Messages": [{"Role": " User.", "Content": "Hi"}, HI[1]]}],
        [
            said("user", [{"type": "text", "text": "Hi"}, {"type": "image_url", "image_url": {}}]),
            said("assistant", None, tool_calls=[{"id": "1"}]),
            said("tool", "42", tool_call_id="1"),
            {"type": "function_call", "name": "look"},
            said("assistant", "Hello", weight=1),
        ],
    ],
)
def test_each_shape_of_openai_messages(run, file):
    run(OPENAI, file)
    assert turns() == [("Hi", "Hello")]


@pytest.mark.parametrize("wrap", [list, lambda log: lines(*log), lambda log: {"messages": log}])
@pytest.mark.parametrize("options", ["--from openai", OPENAI])
def test_a_reply_that_names_nobody_goes_to_whom_it_answers(run, wrap, options):
    hers = [said("system", "Be kind"), said("user", "Hi", user_id="ana"), HI[1]]
    his = [said("user", "My locker?", user_id="bo"), said("assistant", "5521")]
    run(options, wrap([*hers, *his]))
    assert (turns(), turns("bo")) == ([("Hi", "Hello")], [("My locker?", "5521")])


def test_a_file_of_messages_is_known_again_whichever_files_come_before_it(run):
    tea = lines(said("user", "Tea?"), said("assistant", "Yes"))
    run(OPENAI, lines(*HI))
    run(OPENAI, tea, lines(*HI))
    assert turns() == [("Hi", "Hello"), ("Tea?", "Yes")]


@pytest.mark.parametrize("unnamed", [edge("Is a nurse"), zep("user", "Yo", 5, thread_uuid="t9")])
def test_zep_records_that_may_be_someone_elses_are_refused(run, unnamed):
    hers, his = (
        {"messages": [zep("user", "Hi", minute)], "user_id": name}
        for minute, name in enumerate(["ana", "bo"])
    )
    with pytest.raises(CommandError, match="may be someone else's"):
        run(ZEP, [unnamed], hers, his)
    assert not EndUser.objects.exists()
    run(ZEP, [unnamed], hers)
    assert len(turns() + facts()) == 2


def test_a_log_that_resends_its_history_holds_each_turn_once(run):
    longer, other = [*HI, *HI], [said("user", "Tea?"), said("assistant", "Yes")]
    run(OPENAI, lines({"messages": HI}, {"messages": longer}, {"messages": HI, "user": "bo"}))
    run(OPENAI, lines({"messages": other}, {"messages": longer}))
    assert turns() == [("Hi", "Hello"), ("Hi", "Hello"), ("Tea?", "Yes")]
    assert turns("bo") == [("Hi", "Hello")]


@pytest.mark.parametrize(
    "dump",
    [
        lambda kind, _, text: {"type": kind, "data": {"content": text, "type": kind}},
        lambda kind, _, text: {"content": [text], "type": kind, "additional_kwargs": {}},
        lambda _, name, text: {
            "lc": 1,
            "type": "constructor",
            "id": ["langchain", "schema", "messages", name],
            "kwargs": {"content": text},
        },
    ],
)
def test_each_langchain_dump(run, dump):
    messages = [
        dump("system", "SystemMessage", "Be kind"),
        dump("human", "HumanMessage", "Hi"),
        dump("tool", "ToolMessage", "42"),
        dump("AIMessageChunk", "AIMessageChunk", "Hello"),
        dump("ai", "AIMessage", "there"),
    ]
    with pytest.raises(CommandError, match=r"--from langchain --end-user-id ID$"):
        run("", messages)
    run(f"{LANGCHAIN} --external-id work", messages)
    assert turns() == [("Hi", "Hello\n\nthere")]
    assert ConversationThread.objects.get().external_id == "work"


@pytest.mark.parametrize(
    ("options", "file", "message"),
    [
        ("", {"results": [memory("Tea")]}, "mem0 memories. Use: import_history .* --from mem0$"),
        ("", {"messages": [zep("user", "Hi", 0)]}, "--from zep$"),
        ("", [edge("Tea")], "--from zep$"),
        ("", [chat("c", "long " * 50_000)], "--from chatgpt --end-user-id ID$"),
        ("--end-user-id ana", zipped({"conversations.json": []}), "chatgpt --end-user-id ana$"),
        ("", lines({"messages": HI}), "--from openai --end-user-id ID$"),
        (OPENAI, {"messages": [zep("user", "Hi", 0)]}, "--from zep"),
        ("--from chatgpt", [chat("c")], "--end-user-id ID"),
        ("--from mem0", [memory("Tea", user_id=None)], r"json\[0\] names no person"),
        ("--from mem0", {"name": "Ana"}, "Memory Export"),
        ("--from mem0", [memory("Tea"), memory(5)], r"json\[1\]: memory must be a string"),
        ("--from mem0", [memory("Tea", created_at="01/02/2025")], "day or the month first"),
        ("--from mem0", {"results": []}, "no turns or facts"),
        ("--from mem0 --schema notes", [], "--schema does not apply"),
        ("--learn", lines({"input": "Hi"}), "--learn does not apply"),
        (OPENAI, lines({"messages": HI}) + b'{"messages": [', "JSON after record 1"),
        (OPENAI, json.dumps(HI).encode("utf-16"), "UTF-8"),
        (OPENAI, b"", "cannot be read as JSON"),
        (OPENAI, b"[" * 100_000, "nested more than"),
        (OPENAI, [*HI, 5], r"\[2\]: Must be an object"),
        (CHATGPT, zipped({"user.json": {}}), "holds no conversations.json"),
        (CHATGPT, zipped({"conversations.json": b" " * 3_000_000}), "expands more than"),
        (CHATGPT, zipped({"conversations.json": []}, zipfile.ZIP_BZIP2), "Unzip it first"),
        (CHATGPT, zipped({"conversations.json": [chat("c")]})[:-30], "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_file_is_named_and_nothing_is_imported(run, options, file, message):
    with pytest.raises(CommandError, match=message):
        run(options, file)
    assert not EndUser.objects.exists()


@pytest.mark.parametrize("file", [["x" * 9000], [{str(n): n for n in range(900)}]])
def test_a_record_that_is_too_large_is_refused(run, monkeypatch, file):
    monkeypatch.setattr(json_documents, "MAX_HELD_CHARS", 5000)
    with pytest.raises(CommandError, match="one record has more"):
        run(OPENAI, file)


def test_long_lists_within_long_lists_are_read_whole(run, monkeypatch):
    monkeypatch.setattr(json_documents, "PAGE_CHARS", 200)
    talks = [[said("user", f"{talk} {n}") for n in range(9)] for talk in range(5)]
    run(OPENAI, lines(*[[{"messages": talk} for talk in part] for part in (talks[:3], talks[3:])]))
    assert turns() == [(message["content"], "") for talk in talks for message in talk]


def test_emoji_are_read_wherever_the_file_is_cut_into_pieces():
    for shift in range(32):
        text = "x" * shift + "🙂\\ud83d\ud83d \ude00" * 2200
        file = io.BytesIO(json.dumps(text).encode())
        assert list(json_documents.documents(file, int)) == [encodable(text)]


def test_memory_does_not_grow_with_the_file(run):
    def peak(count):
        file = json.dumps([chat(f"c{n}", f"{n} " + "x" * 30_000) for n in range(count)]).encode()
        tracemalloc.start()
        try:
            assert run(f"{CHATGPT} --dry-run", file).startswith(f"Checked {count} turns")
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(300) < peak(30) + 1_500_000
