import os
import subprocess
from contextlib import suppress

import pytest

from tests.legacy.world import ANNA_MIGRATED, ANNAS, CHARLIE
from tests.support.server import MANAGE, environment, manage

pytestmark = pytest.mark.slow

pty = pytest.importorskip("pty")


def type_into(keys, *arguments):
    """The exit status, and what the terminal showed."""
    ours, theirs = pty.openpty()
    command = [*MANAGE, "migrate_legacy_tag", *arguments]
    process = subprocess.Popen(
        command, stdin=theirs, stdout=theirs, stderr=theirs, env=environment()
    )
    os.close(theirs)
    # The end-of-file key makes an unexpected question fail rather than wait.
    os.write(ours, f"{keys}\x04".encode())
    screen = b""
    with suppress(OSError):
        while more := os.read(ours, 4096):
            screen += more
    os.close(ours)
    return process.wait(), screen.decode()


def test_enter_takes_each_default(world):
    world.fill_annas()
    status, screen = type_into("\n\n\ny\n", ANNAS)
    assert status == 0, screen
    assert world.contents() == ANNA_MIGRATED


def test_a_shared_tag_asks_again_until_each_memory_has_an_answer(world):
    for text in ("Likes chess", "Likes tea", "Ben is tall"):
        world.add("classroom-1", text)
    target = ["--pal", CHARLIE, "--participant", "anna"]
    status, screen = type_into("\nwhat\nP\nlearned\ns\nyes\n", "classroom-1", *target)
    assert status == 0, screen
    assert screen.count("or [s]kip? ") == 5
    assert world.contents() == {("anna", CHARLIE): (["Likes chess"], ["Likes tea"])}


@pytest.mark.parametrize("keys", ["\n\n\n\n", "\n"])
def test_declining_or_leaving_halfway_changes_nothing(world, keys):
    world.fill_annas()
    status, screen = type_into(keys, ANNAS)
    assert (status, world.contents()) == (1, {})
    assert "Nothing was migrated." in screen


def test_without_a_terminal_nothing_is_asked(world):
    world.fill_annas()
    assert manage("migrate_legacy_tag", ANNAS).returncode == 0
    assert world.contents() == ANNA_MIGRATED
