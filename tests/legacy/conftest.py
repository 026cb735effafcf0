import pytest

from tests.legacy.world import World


@pytest.fixture
def world(api, tmp_path):
    return World(api, tmp_path)
