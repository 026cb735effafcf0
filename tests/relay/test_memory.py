"""What the model is shown, and what is stored."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db.models import F

from memory import context, facts, stores, threads
from memory.models import (
    ConversationThread,
    Learning,
    MemoryStore,
    PinnedMemory,
    RecentTurn,
    StoreFact,
    Turn,
)
from reliant.dashboard.base import url_of
from reliant.lib import sql
from reliant.projects.models import EndUser
from schemas.models import Execution
from tests.privacy.scene import ok, parrot, tables_holding
from tests.relay.conftest import MessagesApp, assistant, sent, turns, user
from tests.support.dashboard import Staff
from tests.support.jobs import run_sweeps
from tests.support.provider import Reply

LOOKS_UP = Reply("Let me see", calls=[("weather", {"file_id": "ghent"})], thinking="Hm")


def pin(api, text="Is vegan"):
    body = {"profile": True, "participant_tag": "ana", "pinned_memories": [text]}
    ok(api.post("/v2/memory-stores", json=body))


def learn(provider):
    provider.respond_with(parrot)
    Learning.objects.update(added_at=F("added_at") - timedelta(hours=1))
    run_sweeps()


def pass_time(**delta):
    RecentTurn.objects.update(saved_at=F("saved_at") - timedelta(**delta))


def test_the_second_call_knows_what_the_first_said(app, kind, other_api, provider):
    provider.reply("Noted", "Ghent", "No idea", "No idea")

    app.ask("I live in Ghent")
    app.ask("Where do I live?")
    app.ask("Where do I live?", person="bo")
    kind(other_api).ask("Where do I live?")

    first, second, *others = provider.requests
    assert first.items == [user("I live in Ghent")]
    assert second.prompt.startswith("Where do I live?")
    assert "<user>I live in Ghent</user><assistant>Noted</assistant>" in second.prompt
    assert [each.items for each in others] == [[user("Where do I live?")]] * 2


def test_resent_history_is_neither_shown_again_nor_stored_again(app, provider):
    provider.reply("One", "Two")
    history = [user("Never seen"), assistant("Fine"), user("First")]

    app.ask(*history)
    app.ask(*history, assistant("One"), "Second")

    assert "<memory>" not in sent(provider.requests[1])
    assert turns() == [("First", "One"), ("Second", "Two")]


def test_a_thread_of_its_own_shares_the_profile(chat, provider):
    provider.reply("Noted")
    chat.ask("I live in Ghent", extra_headers={"X-External-Id": "a"})
    learn(provider)

    chat.ask("Hello", extra_headers={"X-External-Id": "b"})

    assert ">I live in Ghent</fact>" in provider.requests[-1].prompt
    assert set(ConversationThread.objects.values_list("external_id", flat=True)) == {"a", "b"}


def test_the_prompt_runs_from_stable_to_changing(app, api, provider):
    pin(api)
    provider.reply("Noted", "Hello", "Ghent")
    claude = isinstance(app, MessagesApp)
    system = [] if claude else [{"role": "system", "content": "Be brief."}]
    options = {"model": "gpt-6-luna", **({"system": "Be brief."} if claude else {})}
    app.ask("I live in Ghent")

    app.ask(*system, "Hi", **options)
    app.ask(*system, "Hi", assistant("Hello"), "Where do I live?", **options)

    _, before, asked = provider.requests
    assert (asked.body["system"] if claude else asked.items[0]["content"]) == "Be brief."
    opening, answer, new = asked.items[-3:]
    profile, hi = (part["text"] for part in opening["content"])
    question, changing = (part["text"] for part in new["content"])
    assert ("<pinned>Is vegan" in profile, hi, answer) == (True, "Hi", assistant("Hello"))
    assert (question, "I live in Ghent" in changing) == ("Where do I live?", True)
    assert before.cache_marks == [profile, "Hi"]
    assert asked.cache_marks == [profile, *([] if claude else ["Hi"]), question]
    assert claude or asked.body["prompt_cache_options"] == {"mode": "explicit"}
    assert turns()[-1] == ("Where do I live?", "Ghent")


@pytest.mark.parametrize("theirs", [1, 3, 4])
def test_a_clients_marks_stay_and_the_limit_holds(api, claude, provider, theirs):
    pin(api)
    provider.reply("Hello")
    hour = {"type": "ephemeral", "ttl": "1h"}
    parts = [{"type": "text", "text": str(n), "cache_control": hour} for n in range(theirs)]

    claude.ask(user(parts), assistant("Yes"), "Hi")

    [asked] = provider.requests
    profile, *kept = asked.items[0]["content"]
    assert (kept, len(asked.cache_marks)) == (parts, min(theirs + 2, 4))
    # A shorter one may not come before theirs.
    assert profile.get("cache_control") == (hour if theirs == 1 else None)


def test_marks_that_a_gateway_refuses_are_left_out(app, api, provider):
    pin(api)
    provider.reply(Reply(status=400, error="Unknown: prompt_cache_options, cache_control"), "Hello")

    assert app.say("Hi", model="gpt-6-luna") == "Hello"

    assert ["cache" in sent(each) for each in provider.requests] == [True, False]
    assert "Is vegan" in sent(provider.requests[1])


@pytest.mark.parametrize(
    "words",
    [
        "Validation Error due to no tool invocation:\nNone",
        "Validation feedback:\nToo short\n\nFix the errors and try again.",
        "1 validation error:\n```json\n[]\n```\n\nFix the errors and try again.",
        '<pyai:tool_result tool_name="map" tool_call_id="1" file_id="2">',
    ],
)
def test_what_a_library_says_as_the_user_is_not_the_persons(chat, provider, words):
    provider.reply("Ghent")

    chat.ask("Where?", assistant("Hm"), words)

    assert turns() == [("Where?", "Ghent")]


def test_a_block_that_is_sent_back_or_copied_is_not_stored(app, provider):
    block = context.with_block(["<pinned>Is vegan</pinned>\n"], "")
    provider.reply(f"{block}Lentils")

    app.ask(f"{block}What shall I cook?")

    assert turns() == [("What shall I cook?", "Lentils")]


def test_an_image_beside_a_tools_result_is_not_the_persons_message(claude, provider):
    provider.reply(LOOKS_UP, "Sunny")
    call, result = claude.after_tools(claude.ask("The weather?"), "See the map")
    result["content"].append({"type": "image", "source": {"type": "base64", "data": "QQ=="}})

    claude.ask("The weather?", call, result)

    assert turns() == [("The weather?", "Sunny")]
    assert "signed" in sent(provider.requests[1])


def test_a_relayed_call_is_in_the_executions_the_metrics_and_the_dashboard(api, chat, provider):
    provider.reply("Noted", "Ghent")
    chat.ask("I live in Ghent")
    chat.ask("Where do I live?")
    root = Staff("root", superuser=True)

    latest, _ = ok(api.get("/executions?kind=relay"))["executions"]
    [use] = ok(api.get("/metrics/summary"))["by_kind"]
    person = root.get(url_of(EndUser.objects.get()))

    assert (use["kind"], use["total_executions"]) == ("relay", 2)
    assert person.text.count("A relayed call") == 2
    assert "I live in Ghent" in root.get(url_of(Execution.objects.latest("created_at")))
    assert latest["conversation_id"] == ConversationThread.objects.get().pk


def test_a_regeneration_replaces_the_reply_and_keeps_what_was_learned(app, provider):
    provider.reply("One")
    app.ask("I live in Ghent")
    learn(provider)
    provider.reply("Two", "Three")

    app.ask("I live in Ghent")

    assert turns() == [("I live in Ghent", "Two")]
    assert StoreFact.objects.get().sources.get().turn == Turn.objects.get()
    assert "One" not in sent(provider.requests[-1])
    pass_time(minutes=11)
    app.ask("I live in Ghent")
    assert [answer for _, answer in turns()] == ["Two", "Three"]
    assert ConversationThread.objects.get().turn_count == 2


def test_a_message_whose_turn_was_deleted_is_stored_when_sent_again(chat, provider):
    provider.reply("One", "Two")
    chat.ask("Hi")
    threads.delete_turns([Turn.objects.get().pk])

    chat.ask("Hi")

    assert turns() == [("Hi", "Two")]


def test_the_same_words_about_another_photo_are_another_turn(chat, provider):
    provider.reply("A cat", "A dog")

    for name in ("cat", "dog"):
        chat.ask(user([{"type": "image_url", "image_url": {"url": f"data:image/png,{name}"}}]))

    assert turns() == [("(a message with no text)", "A cat"), ("(a message with no text)", "A dog")]


def test_retries_that_race_store_one_turn(chat, provider):
    provider.reply(*[Reply("Hello", hold=(go := threading.Event()))] * 6)

    with ThreadPoolExecutor(6) as pool:
        calls = [pool.submit(chat.say, "Hi") for _ in range(6)]
        provider.wait_for_requests(6)
        go.set()

    assert [each.result() for each in calls] == ["Hello"] * 6
    assert turns() == [("Hi", "Hello")]


@pytest.mark.parametrize("has_memory", [True, False])
def test_a_tool_loop_is_one_turn_with_one_block(app, api, provider, has_memory):
    if has_memory:
        pin(api)
    provider.reply(LOOKS_UP, "Noted", LOOKS_UP, "Sunny")
    talk = [user("The weather?")]

    talk += app.after_tools(app.ask(*talk, tools=app.tools), "secret result")
    assert turns() == []
    app.ask("I moved to Porto")
    stores.add_pin(MemoryStore.objects.get(), "Cycles")
    talk += app.after_tools(app.ask(*talk, tools=app.tools), "secret result")
    assert app.say(*talk, tools=app.tools) == "Sunny"

    first, _, second, third = provider.requests
    assert first.items[0] == second.items[0] == third.items[0]
    assert ("Is vegan" in sent(third)) == has_memory
    assert sent(third).count("signed") == (2 if isinstance(app, MessagesApp) else 0)
    assert turns() == [("I moved to Porto", "Noted"), ("The weather?", "Sunny")]
    assert not tables_holding("secret result")


def test_thinking_is_sent_only_for_the_turn_in_hand(api, claude, provider):
    pin(api)
    provider.reply("Fine")
    thought = {"type": "thinking", "thinking": "Hm", "signature": "signed"}
    text = {"type": "text", "text": "Hello"}

    claude.ask("Hi", assistant([thought, text]), "And?")

    assert provider.requests[0].items[1] == assistant([text])


def test_a_forced_call_is_the_answer_and_its_repairs_are_the_same_turn(app, provider):
    provider.reply(*(Reply(calls=[("weather", {"n": n})]) for n in (1, 2)), '{"n": 3}')
    options = {"tools": app.tools, "tool_choice": app.forced}

    repair = app.after_tools(app.ask("How many?", **options), "Validation Error found:\nToo few")
    app.ask("How many?", *repair, **options)
    assert [(said, output.replace(" ", "")) for said, output in turns()] == [
        ("How many?", '{"n":2}')
    ]

    app.ask("How many?", assistant("{}"), "Correct your JSON ONLY RESPONSE, based on the following")
    assert turns() == [("How many?", '{"n": 3}')]


DELETIONS = {
    "pin": lambda: stores.delete_pin(PinnedMemory.objects.get()),
    "fact": lambda: facts.delete_fact(StoreFact.objects.get()),
    "turn": lambda: threads.delete_turns([Turn.objects.get().pk]),
    "thread": lambda: threads.delete_thread(Turn.objects.get().thread_id),
    "profile": lambda: stores.delete_store(MemoryStore.objects.get()),
}


@pytest.mark.parametrize("what", DELETIONS)
@pytest.mark.parametrize("when", ["between steps", "during a step"])
def test_what_is_deleted_leaves_a_tool_loops_block(api, claude, provider, what, when):
    pin(api, "Keeps a quokka" if what == "pin" else "Is vegan")
    provider.reply("Noted")
    said = "I live in Ghent" if what == "pin" else "I keep a quokka"
    claude.ask(said, extra_headers={"X-External-Id": "earlier"})
    learn(provider)

    def look_up(request):
        assert "quokka" in sent(request)
        if when == "during a step":
            DELETIONS[what]()
            sql.release_connection()
        return LOOKS_UP

    provider.respond_with(look_up)
    talk = ["Hi", *claude.after_tools(claude.ask("Hi"), "Rain")]
    if when == "between steps":
        assert "memory_recentturn" in tables_holding("quokka")
        DELETIONS[what]()
    provider.reply(LOOKS_UP, "Wet")
    claude.ask(*talk, *claude.after_tools(claude.ask(*talk), "Rain"))

    assert "memory_recentturn" not in tables_holding("quokka")
    assert "quokka" not in sent(provider.requests[-1])
    # The first step's thinking came of the old block.
    assert [sent(each).count("signed") for each in provider.requests[-2:]] == [0, 1]


def test_a_block_expires(api, chat, provider):
    pin(api)
    provider.reply(LOOKS_UP)
    chat.ask("Hi")
    run_sweeps()
    assert RecentTurn.objects.exists()

    pass_time(minutes=61)
    run_sweeps()

    assert not RecentTurn.objects.exists()


def test_export_has_it_all_and_erasure_leaves_nothing(app, api, provider):
    provider.reply("Reply wombat", LOOKS_UP)
    app.ask("Said wombat", person="wombat")
    app.ask("The weather?", person="wombat")

    exported = ok(api.post("/privacy/export", json={"end_user_id": "wombat"}))
    ok(api.post("/privacy/erase", json={"end_user_id": "wombat"}))

    assert exported["threads"][0]["turns"][0]["input"] == "Said wombat"
    assert "Reply wombat" in exported["tool_loops"][0]["memory"]
    assert [each["kind"] for each in exported["model_calls"]] == ["relay", "relay"]
    assert not tables_holding("wombat")


@pytest.mark.parametrize("calls", [[], LOOKS_UP.calls])
def test_an_erasure_during_a_stream_leaves_nothing(kind, api, provider, calls):
    app = kind(api, stream=True)
    provider.reply(
        "Noted", Reply("A wombat", pieces=["A ", go := threading.Event(), "wombat"], calls=calls)
    )
    app.ask("Said wombat", person="wombat")

    with ThreadPoolExecutor(1) as pool:
        reply = pool.submit(app.say, "Which wombat?", person="wombat")
        provider.wait_for_requests(2)
        ok(api.post("/privacy/erase", json={"end_user_id": "wombat"}))
        go.set()

    assert reply.result() == "A wombat"
    assert not tables_holding("wombat")


@pytest.mark.parametrize(
    ("route", "ending"),
    [("chat/completions", '"stop"'), ("responses", "response.completed"), ("messages", "end_turn")],
)
def test_the_turn_is_committed_before_the_stream_says_it_is_done(api, provider, route, ending):
    provider.reply("Hello there")
    body = {"model": "m", "user": "ana", "stream": True, "messages": [user("Hi")], "input": "Hi"}

    with api.stream("POST", f"/v1/{route}", json=body) as response:
        seen = [(ending in text, bool(turns())) for text in response.iter_text()]

    assert set(seen) == {(False, False), (True, True)}


TASK = "### Task:\nGenerate a concise title.\n<chat_history>\nUSER: Hi\n</chat_history>"
ABOUT_A_FILE = "### Task:\nRespond to the user query.\n<context>A file</context>\nWhat is it?"


@pytest.mark.parametrize(
    ("said", "task", "remembered"),
    [
        ("Hi", "", True),
        (ABOUT_A_FILE, "", True),
        ("Hi", "title_generation", False),
        (TASK, "", False),
    ],
)
def test_open_webuis_chats_are_remembered_and_its_tasks_are_not(
    api, chat, provider, said, task, remembered
):
    pin(api)
    provider.reply("Hello")

    chat.ask(
        said, person=None, extra_headers={"X-OpenWebUI-User-Id": "ana", "X-OpenWebUI-Task": task}
    )

    assert ("Is vegan" in sent(provider.requests[0])) == bool(turns()) == remembered


@pytest.mark.parametrize("content", ["Who am I?", [{"type": "text", "text": "Who am I?"}]])
def test_a_local_model_reads_the_persons_message_last(api, provider, content):
    provider.reply("Hello", "Ana")
    for said in ("I am Ana", content):
        messages = [{"role": "user", "content": said}]
        api.post("/v1/chat/completions", json={"model": "local", "user": "a", "messages": messages})

    prompt = provider.requests[-1].prompt
    assert "I am Ana" in prompt and prompt.endswith("</memory>\n\nWho am I?")


def test_a_reply_that_is_continued_is_stored_whole(app, provider):
    provider.reply("Ghent is in", " Belgium.")

    app.say("Where is Ghent?")
    app.say("Where is Ghent?", assistant("Ghent is in"))

    assert turns() == [("Where is Ghent?", "Ghent is in Belgium.")]
