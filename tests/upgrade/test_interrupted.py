import signal

import pytest

from tests.upgrade.conftest import new_site
from tests.upgrade.releases import TODAY
from tests.upgrade.sites import rows_of, schema_of

pytestmark = pytest.mark.upgrade

# Each run is a process of its own, forked so that Django is loaded once.
KILLED_RUNS = """
import os, signal
from django.core.management import call_command
from django.db import connection

def migrate_until(statement, count):
    seen = []
    def kill(execute, sql, *rest):
        seen.extend([sql] * (statement in str(sql)))
        if len(seen) == count:
            os.kill(os.getpid(), signal.SIGKILL)
        return execute(sql, *rest)
    if not (child := os.fork()):
        with connection.execute_wrapper(kill):
            call_command("migrate", verbosity=0)
        os._exit(0)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

print(*(migrate_until(*point) for point in %r))
"""
RECORDING = 'INSERT INTO "django_migrations"'
MIDWAY = [
    "INSERT INTO memory_conversationthread",
    "UPDATE memory_learning",
    "one_tagsource_per_turn",
]


def migrations_of(site):
    return set(site.query("SELECT app, name FROM django_migrations"))


@pytest.fixture(scope="module")
def uninterrupted(story, tmp_path_factory):
    with new_site(tmp_path_factory.mktemp("uninterrupted"), like=story.site) as site:
        TODAY.manage(site, "migrate")
        yield site


def test_an_upgrade_that_is_killed_again_and_again_ends_the_same(story, uninterrupted, tmp_path):
    count = len(migrations_of(uninterrupted) - migrations_of(story.site))
    # Every migration is killed when all but its record is done, and then done again.
    at_each_end = [(RECORDING, 1), *[(RECORDING, 2)] * (count - 1)]
    with new_site(tmp_path / "ends", like=story.site) as ends:
        killed = TODAY.shell(ends, KILLED_RUNS % at_each_end).split()
        assert killed == [str(-signal.SIGKILL)] * count
        assert_ends_like(ends, uninterrupted)
    with new_site(tmp_path / "midway", like=story.site) as midway:
        killed = TODAY.shell(midway, KILLED_RUNS % [(each, 1) for each in MIDWAY]).split()
        assert killed == [str(-signal.SIGKILL)] * len(MIDWAY)
        assert_ends_like(midway, uninterrupted)


def assert_ends_like(site, uninterrupted):
    TODAY.manage(site, "migrate")
    assert schema_of(site) == schema_of(uninterrupted)
    assert migrations_of(site) == migrations_of(uninterrupted)
    undated = {"django_migrations": None}
    assert rows_of(site) | undated == rows_of(uninterrupted) | undated


def test_an_upgraded_database_has_the_schema_of_a_new_one(uninterrupted, tmp_path):
    with new_site(tmp_path) as new:
        run = TODAY.run(new, "migrate", "--verbosity", "0")

        assert (run.returncode, run.stdout, run.stderr) == (0, "", "")
        assert schema_of(uninterrupted) == schema_of(new)
