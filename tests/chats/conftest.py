import pytest

from tests.profile.shop import Shop


@pytest.fixture
def shop(api, provider, settings):
    return Shop(api, provider, settings)
