import shutil

import pytest
from django.db import connection
from playwright.sync_api import expect, sync_playwright

from tests.pals.stage import Stage
from tests.support.dashboard import Staff

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture
def chromium(settings, monkeypatch):
    # A server has only the real hasher.
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.PBKDF2PasswordHasher"]
    program = shutil.which("chromium")
    assert program, "These tests need chromium on PATH."
    # Playwright keeps an event loop on this thread, which Django takes for async code.
    monkeypatch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=FLAGS)
        yield browser
        browser.close()
        connection.close()


@pytest.fixture
def root():
    return Staff("root", superuser=True)


@pytest.fixture
def viewer(api):
    return Staff("vera", group="Viewer", projects=[api.project])


@pytest.fixture
def support(api):
    return Staff("sam", group="Support", projects=[api.project])


@pytest.fixture
def developer(api):
    return Staff("dev", group="Developer", projects=[api.project])


@pytest.fixture
def say(api, provider):
    """Stores a turn in the memory schema `contact`, and returns the call's reply."""
    api.create_schema(memory_enabled=True)

    def say(prompt, person="cliente-123", name="João Silva", **fields):
        provider.reply({"name": name, "email": None, "phone": None})
        response = api.execute(prompt, end_user_id=person, **fields)
        assert response.status_code == 200, response.text
        return response.json()

    return say


@pytest.fixture
def stage(api, provider):
    stage = Stage(api, provider)
    stage.extracts("I live in Ghent", "Lives in Ghent")
    stage.extracts("I moved to Tartu", "Lives in Tartu", replaces="Lives in Ghent")
    stage.extracts("I'm a nurse", "Is a nurse", topic="work")
    return stage
