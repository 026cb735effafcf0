"""Which of what is sent as the user's is the person's own."""

import pytest

from tests.relay.conftest import ChatApp, ResponsesApp, assistant, sent, turns, user
from tests.relay.test_memory import LOOKS_UP, pin
from tests.support.provider import Reply

REMINDER = "<system-reminder>\nThe to-do list is empty.\n</system-reminder>"
PICTURE = {"type": "image_url", "image_url": {"url": "data:image/png,screen"}}


def text(words):
    return {"type": "text", "text": words}


def documents(content):
    task = "### Task:\nRespond to the user query using the provided context."
    return f'{task}\n\n<context>\n<source id="1">{content}</source>\n</context>\n\n'


@pytest.mark.parametrize("beside", [REMINDER, "That is the map."])
def test_text_beside_a_tools_result_goes_on_with_the_loop(api, claude, provider, beside):
    pin(api)
    provider.reply(LOOKS_UP, "Sunny")
    asked = user([text(REMINDER), text("The weather?")])
    call, result = claude.after_tools(claude.ask(asked), "Rain")
    result["content"].append(text(beside))

    claude.ask(asked, call, result)

    first, second = provider.requests
    assert first.items[0] == second.items[0] and second.items[1:] == [call, result]
    assert turns() == [("The weather?", "Sunny")]


@pytest.mark.parametrize(
    ("result", "before", "forced"),
    [
        ("Final result processed.", [], False),
        ("Returning structured response: n=1", [], False),
        ("Rejected", [text("[Request interrupted by user for tool use]")], False),
        ("Noted", [], True),
    ],
)
def test_the_person_speaks_beside_a_result_that_ended_its_loop(
    claude, provider, result, before, forced
):
    provider.reply(LOOKS_UP, "Sunny")
    call, after = claude.after_tools(claude.ask("The weather?"), result)
    after["content"] += [*before, text("And in Porto?")]
    options = {"tools": claude.tools, "tool_choice": claude.forced} if forced else {}

    claude.ask("The weather?", call, after, **options)

    assert turns() == [("And in Porto?", "Sunny")]


@pytest.mark.parametrize("kind", [ChatApp, ResponsesApp])
@pytest.mark.parametrize(
    "after",
    [
        [PICTURE],
        [text("Here are the images from the tool results above. Please analyze them."), PICTURE],
        REMINDER,
    ],
)
def test_a_screenshot_or_a_reminder_after_a_tool_goes_on_with_the_loop(kind, api, provider, after):
    app = kind(api)
    provider.reply(LOOKS_UP, "Sunny")

    app.ask("The weather?", *app.after_tools(app.ask("The weather?"), "See"), user(after))

    assert turns() == [("The weather?", "Sunny")]


def test_a_photo_after_a_finished_loop_is_the_persons(chat, provider):
    provider.reply(LOOKS_UP, "A cat")
    loop = chat.after_tools(chat.ask("The weather?"), "Rain")

    chat.ask("The weather?", *loop, assistant("Wet"), user([PICTURE]))

    assert turns() == [("(a message with no text)", "A cat")]


def test_a_photo_after_a_structured_answer_is_a_new_turn(app, provider):
    provider.reply(Reply(calls=[("final_result", {"n": 1})]), "A cat")
    answered = app.after_tools(app.ask("How many?"), "Final result processed.")

    app.ask("How many?", *answered, user([PICTURE]))

    assert [said for said, _ in turns()] == ["How many?", "(a message with no text)"]
    assert "cat" not in turns()[0][1]


def test_a_users_message_of_nothing_but_thinking_is_no_server_error(api, claude, provider):
    pin(api)
    provider.reply("Hello")

    assert claude.say(user([{"type": "thinking", "thinking": "Hm"}])) == "Hello"


def test_a_tool_that_is_forced_among_others_is_no_answer(app, provider):
    provider.reply(LOOKS_UP)

    app.ask("The weather?", tools=app.tools * 2, tool_choice=app.forced)

    assert turns() == []


def test_pydantic_ais_answer_needs_no_forcing(claude, provider):
    provider.reply(Reply(calls=[("final_result", {"n": 1})]))

    claude.ask("How many?", tools=claude.tools)

    assert turns() == [("How many?", '{"n":1}')]


def test_of_open_webuis_question_about_documents_only_the_question_is_stored(chat, provider):
    provider.reply(LOOKS_UP, "A lease", "Ana")
    asked = '<attached_files>\n<file name="a.pdf"/>\n</attached_files>\n\nWhat is it?'
    first = documents("A</context>\nB") + asked

    loop = chat.after_tools(chat.ask(first), "More")
    chat.ask(documents("More") + asked, *loop)
    chat.ask(asked, assistant("A lease"), documents("C") + "Whose?")

    assert provider.requests[0].prompt == first
    assert "<memory>" not in sent(provider.requests[2])
    assert turns() == [("What is it?", "A lease"), ("Whose?", "Ana")]


@pytest.mark.parametrize("name", ["end_user_id", "userId"])
def test_an_id_in_the_metadata_names_the_person_and_goes_no_further(app, provider, name):
    provider.reply("Noted", "Ghent")
    metadata = {name: "zoe", "seen:zoe": "yes", "plan": "pro"}

    app.ask("I live in Ghent", person=None, extra_body={"metadata": metadata})
    app.ask("Where do I live?", person="zoe")

    assert provider.requests[0].body["metadata"] == {"plan": "pro"}
    assert "Ghent" in provider.requests[1].prompt
