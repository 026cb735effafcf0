"""A long conversation's prompt begins as the last one did, so that a provider can cache it."""

from itertools import pairwise

import pytest


@pytest.mark.parametrize(("chars", "turns", "most"), [(1100, 40, 21), (10, 70, 50)])
def test_the_transcript_drops_in_large_steps_and_keeps_half_its_room(stage, chars, turns, most):
    conversation = stage.start()
    sent = [stage.say(conversation, f"{n} ".ljust(chars, "x")).messages for n in range(turns)]

    drops = sum(now[: len(before)] != before for before, now in pairwise(sent))
    assert 1 <= drops <= 3
    replayed = [len(messages) // 2 for messages in sent]
    assert max(replayed) == most and min(replayed[most:]) >= most / 2
