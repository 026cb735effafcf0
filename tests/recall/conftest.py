import pytest

from tests.recall.notes import NOTE, NOTED


@pytest.fixture
def api(api, provider):
    api.create_schema("notes", NOTE, memory_enabled=True)
    provider.respond_with(lambda request: NOTED)
    return api
