import pytest

from tests.pals.stage import Stage


@pytest.fixture
def stage(api, provider):
    """The PALs Charlie and Gloria, and an extractor that knows a few sentences."""
    stage = Stage(api, provider)
    stage.extracts("I live in Ghent", "Lives in Ghent", replaces="Lives in Tartu")
    stage.extracts("I live in Tartu", "Lives in Tartu", replaces="Lives in Ghent")
    stage.extracts("I moved to Tartu", "Lives in Tartu", replaces="Lives in Ghent")
    stage.extracts("I moved to Porto", "Lives in Porto", replaces="Lives in Tartu")
    stage.extracts("I'm a nurse", "Is a nurse", topic="work")
    stage.extracts("My badge is 5521", "Has badge 5521")
    return stage
