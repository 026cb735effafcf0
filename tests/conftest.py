"""Tests really commit, so that threads and server processes see the same data."""

import itertools
import re
from ipaddress import ip_network

import pytest
from django.apps import apps
from django.db import connection, transaction

from reliant.lib import jobs, sql
from reliant.llm.request import lowered_limits
from schemas import outages
from tests.support.api import Api
from tests.support.database import migrate, new_database
from tests.support.provider import ScriptedProvider
from tests.support.receiver import receiving
from tests.support.server import Server

pytest_plugins = ["tests.support.llama_cpp"]

KEPT_TABLES = {"auth_permission", "django_content_type", "auth_group", "auth_group_permissions"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """A test that starts a server is `slow`, unless another of our markers already selects it."""
    ours = re.findall(r"not (\w+)", " ".join(config.getini("addopts")))
    for item in items:
        marked = [name for name in ours if item.get_closest_marker(name)]
        if len(marked) > 1:  # It would also run in a step that has not installed what it needs.
            raise pytest.UsageError(f"{item.nodeid} has more than one marker: {marked}")
        if not marked and {"start_server", "run_demo"} & set(item.fixturenames):
            item.add_marker("slow")


@pytest.fixture(scope="session", autouse=True)
def _database(django_db_blocker, pytestconfig):
    django_db_blocker.unblock()
    with new_database("test"):
        migrate(pytestconfig.cache.mkdir("databases"))
        yield
        if sql.POSTGRESQL:
            connection.close()
            connection.close_pool()


def empty_the_database():
    tables = {model._meta.db_table for model in apps.get_models(include_auto_created=True)}
    with transaction.atomic(), connection.cursor() as cursor:
        for table in tables - KEPT_TABLES:
            cursor.execute(f"DELETE FROM {table}")
    for queue in jobs.THREADS:
        queue.flush()


@pytest.fixture(autouse=True)
def _clean_slate(_database):
    yield
    empty_the_database()
    outages.forget()


@pytest.fixture(scope="session")
def _scripted_provider():
    provider = ScriptedProvider()
    yield provider
    provider.close()


@pytest.fixture
def provider(_scripted_provider, settings):
    """Every hosted provider, scripted, behind the real SDKs."""
    _scripted_provider.reset()
    lowered_limits.clear()
    settings.LLM_PROVIDERS = _scripted_provider.settings
    settings.DEFAULT_MODEL = "openai:test-model"
    return _scripted_provider


@pytest.fixture
def embeddings(provider, settings):
    """The scripted provider, chosen as the embedding model. Other tests have none."""
    settings.EMBEDDING_MODEL = "openai:test-embedding"
    return provider


@pytest.fixture
def api(provider):
    """A client with the managing key of the project `shop`."""
    return Api.for_new_project("shop")


@pytest.fixture
def other_api(provider):
    """The same for an unrelated project."""
    return Api.for_new_project("rival")


@pytest.fixture
def receiver(settings):
    """An endpoint for webhooks and callbacks, at the one private address that is then allowed."""
    settings.WEBHOOK_ALLOWED_NETWORKS = [ip_network("127.0.0.1")]
    with receiving() as receiver:
        yield receiver


@pytest.fixture
def start_server(provider, tmp_path):
    """Starts `serve` on the test's database. Keyword arguments are environment variables."""
    servers, numbers = [], itertools.count()

    def start(*arguments, **environ):
        environ = {**provider.environ, "RELIANT_DEFAULT_MODEL": "openai:test-model", **environ}
        server = Server(tmp_path / f"server-{next(numbers)}.log", arguments, environ)
        servers.append(server)
        return server.wait_until_up()

    yield start
    for server in servers:
        server.kill()
