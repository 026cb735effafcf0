import threading

import pytest

from tests.support.api import JOAO


@pytest.fixture
def contact(api, provider):
    """The schema `contact`, and a model that satisfies it."""
    provider.respond_with(lambda request: JOAO)
    return api.create_schema()


@pytest.fixture
def hold():
    event = threading.Event()
    yield event
    event.set()
