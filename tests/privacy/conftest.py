import random

import pytest

from reliant.lib import sql
from reliant.privacy import batches, holdings, retention
from tests.privacy.scene import Scene


@pytest.fixture
def scene(api, provider):
    return Scene(api, provider)


@pytest.fixture
def word():
    """Found nowhere else, not even in the free pages that earlier tests left in the file."""
    # No digits, which search would take for words of their own.
    return "zq" + "".join(random.SystemRandom().choices("bcfghjkmpvwx", k=12))


@pytest.fixture
def small_batches(monkeypatch):
    """Two rows to a transaction, so that a few rows take as many steps as a great many would."""
    monkeypatch.setattr(holdings, "ROWS", 2)
    monkeypatch.setattr(retention, "ROWS", 2)
    monkeypatch.setattr(retention, "_PROBES", 2)
    monkeypatch.setattr(batches, "_HOLD_SECONDS", 0)
    monkeypatch.setattr(batches, "_PAUSE_SECONDS", 0)


@pytest.fixture
def sqlite_only():
    if sql.POSTGRESQL:
        pytest.skip("about SQLite's files")
