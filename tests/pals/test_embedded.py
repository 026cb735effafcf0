"""Learning with the real embedded model. Run with `pytest -m embedded`."""

import pytest

from reliant.llm import embedded
from tests.support.jobs import run_jobs

pytestmark = pytest.mark.embedded


def test_the_embedded_model_learns_what_a_participant_said(stage, settings, tmp_path):
    conversation = stage.talk("anna", "Hello", "I am a nurse in Ghent.", learn=False)
    settings.DATA_DIR, settings.LLM_PROVIDERS, settings.DEFAULT_MODEL = tmp_path, {}, ""
    settings.CALL_TIMEOUT_SECONDS = 600
    embedded.download()
    run_jobs()
    assert stage.learning(conversation) == {"state": "done", "error": None}
    assert "nurse" in " ".join(stage.known("anna")).lower()
