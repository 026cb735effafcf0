"""For a server that takes the faults of `planted`."""

from reliant.settings import *  # noqa: F403

ROOT_URLCONF = "tests.faults.planted"
