import itertools
import shutil
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

import pytest

from tests.support.database import new_database
from tests.support.installation import Installation
from tests.support.provider import ScriptedProvider
from tests.support.receiver import receiving
from tests.upgrade.releases import RELEASES, Code
from tests.upgrade.story import Story

_numbers = itertools.count()


@contextmanager
def new_site(folder, like=None):
    """An empty installation, or a copy of one that is stopped."""
    template = like and urlsplit(like.url).path[1:]
    with new_database(f"upgrade{next(_numbers)}", template) as url:
        site = Installation(url, folder / "data")
        if like:
            shutil.copytree(like.data_dir, site.data_dir)
            site.environ = like.environ | site.environ
        yield site


@pytest.fixture(scope="session", params=RELEASES)
def story(request, tmp_path_factory):
    """Its installation stays as the release left it. Tests upgrade copies."""
    folder = tmp_path_factory.mktemp(request.param)
    with ExitStack() as stack:
        site = stack.enter_context(new_site(folder))
        receiver, provider = stack.enter_context(receiving()), ScriptedProvider()
        stack.callback(provider.close)
        site.environ |= provider.environ | {
            "RELIANT_DEFAULT_MODEL": "openai:test-model",
            "RELIANT_WEBHOOK_ALLOWED_NETWORKS": "127.0.0.1",
            # Leases and open conversations outlast the test, however slow the machine.
            "RELIANT_CALL_TIMEOUT_SECONDS": "3600",
        }
        yield Story(Code.released(request.param, folder), site, provider, receiver, folder)
