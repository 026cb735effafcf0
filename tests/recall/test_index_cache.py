import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest

from memory.search.cache import IndexCache
from tests.support.server import wait_for


@dataclass(eq=False)
class Words:
    size: int = 10


def words(known):
    return known or Words()


@pytest.fixture
def cache():
    return IndexCache()


def test_an_index_is_kept_until_its_revision_changes_or_it_is_forgotten(cache):
    first = cache.get("ana", 1, words)
    assert cache.get("ana", 1, words) is first
    assert cache.get("bo", 1, words) is not first
    second = cache.get("ana", 2, words)
    assert second is not first
    cache.forget("ana")
    assert cache.get("ana", 2, words) is not second


def test_callers_who_ask_together_share_one_build(cache):
    def build():
        time.sleep(0.05)
        return Words()

    with ThreadPoolExecutor(8) as pool:
        assert (
            len(
                set(
                    pool.map(
                        lambda _: cache.get("ana", 1, lambda known: known or build()), range(8)
                    )
                )
            )
            == 1
        )


def test_the_least_recently_used_go_when_the_cache_is_full(cache, settings):
    settings.INDEX_CACHE_BYTES = 25
    for key in ("ana", "bo", "ana", "cy"):
        cache.get(key, 1, words)
    assert [key in cache for key in ("ana", "bo", "cy")] == [True, False, True]
    cache.get("cy", 1, lambda _: Words(size=100))
    assert [key in cache for key in ("ana", "cy")] == [False, True]


def test_an_idle_index_leaves_memory_though_no_request_comes(cache, settings):
    settings.INDEX_IDLE_SECONDS = 0.05
    for _ in range(2):
        index = weakref.ref(cache.get("ana", 1, words))
        wait_for(lambda: index() is None)  # noqa: B023
        assert "ana" not in cache


def test_an_index_whose_refresh_failed_is_built_again(cache):
    first = cache.get("ana", 1, words)
    with pytest.raises(ZeroDivisionError):
        cache.get("ana", 1, lambda _: 1 / 0)
    assert cache.get("ana", 1, words) is not first
