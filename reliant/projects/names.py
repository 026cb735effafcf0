"""Works out which known name a caller meant by an unknown one."""

import re
from collections.abc import Collection
from difflib import get_close_matches

MAX_NAME_CHARS = 80

# Words for the same thing that are spelled nothing alike.
_SYNONYMS = (
    ("created_at", "created", "timestamp", "date", "time", "datetime", "said_at"),
    ("end_user_id", "participant_tag", "participant_tags", "user_id", "user", "speaker", "owner"),
    ("external_id", "thread_id", "session_id"),
    ("model", "model_name"),
)


def _letters(name: str) -> str:
    return re.sub("[^a-z0-9]", "", name[:MAX_NAME_CHARS].lower())


def _by_letters(known: Collection[str]) -> dict[str, str]:
    """A nested name, such as `options.memory`, goes by its last part. The first of two wins."""
    return {_letters(name.rpartition(".")[2]): name for name in reversed(list(known))}


def respelled(name: str, known: Collection[str]) -> str | None:
    """The known name that differs only in letter case and separators, or in its nesting."""
    return _by_letters(known).get(_letters(name))


def near_miss(name: str, known: Collection[str]) -> str | None:
    """The known name of which this is a respelling, a misspelling, a synonym or a part."""
    sent, names = _letters(name), _by_letters(known)
    synonyms = [map(_letters, group) for group in _SYNONYMS if sent in map(_letters, group)]
    matches = [
        sent,
        *get_close_matches(sent, names, n=1, cutoff=0.8),
        *(word for group in synonyms for word in group),
        *(each for each in names if len(sent) > 2 and sent in each),
    ]
    return next((names[each] for each in matches if each in names), None)


def nearest(name: str, known: Collection[str]) -> str:
    """However far that is. There must be one."""
    names = _by_letters(known)
    return near_miss(name, known) or names[get_close_matches(_letters(name), names, 1, 0)[0]]
