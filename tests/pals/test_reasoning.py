"""A model's reasoning reaches neither the participant nor the memory."""

import json

import pytest

from tests.pals.stage import claim
from tests.support.jobs import run_jobs

EXPLAINED = "Models put <thought> before their plan and </thought> after it."


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("<thought>She seems cross.</thought>Hello, Anna.", "Hello, Anna."),
        ("She seems cross.</think>Hello, Anna.", "Hello, Anna."),
        (EXPLAINED, EXPLAINED),
    ],
)
def test_only_the_answer_is_shown_and_stored(stage, written, shown):
    conversation = stage.start("anna")
    stage.provider.reply(written)
    response = stage.respond(conversation)
    assert shown in response.text
    assert "cross" not in response.text
    assert stage.get(conversation)["transcript"][-1]["content"] == shown


def test_a_draft_in_the_reasoning_is_not_learned(stage):
    stage.talk("anna", "I live in Ghent. I work in Leeds.", learn=False)
    draft, final = (
        json.dumps({"facts": [claim(text, quote)], "summary": ""})
        for text, quote in [
            ("Works in Leeds", "I work in Leeds"),
            ("Lives in Ghent", "I live in Ghent"),
        ]
    )
    stage.provider.reply(f"◁think▷```json\n{draft}\n```◁/think▷{final}")
    run_jobs()
    assert stage.known("anna") == ["Lives in Ghent"]
