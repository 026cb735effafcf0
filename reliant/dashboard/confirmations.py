"""Asking before something that cannot be undone. A yes covers only what the question showed."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from django.http import HttpRequest, HttpResponse

from reliant.dashboard.repeats import forget_pages
from reliant.dashboard.site import site
from reliant.lib.ids import digest

# What the question's own form sends, and what a list sends only the first time.
_NOT_REPEATED = (
    *("csrfmiddlewaretoken", "post", "asked_rows", "asked_counts", "any_counts", "memory_off"),
    "index",
)


def unanswered(
    request: HttpRequest,
    *,
    rows: Iterable[Any] = (),
    counts: Mapping[str, int] | None = None,
    template: str = "confirm",
    **context: Any,
) -> HttpResponse | None:
    """The page that asks or, once these `rows` and `counts` have had a yes, None.

    Saying yes posts the same request again, with digests of both. `rows` is anything that tells
    what is acted on from something else, such as ids or a text.
    """
    asked = {
        "rows": digest(json.dumps(sorted(map(str, rows)))),
        "counts": digest(json.dumps(counts, sort_keys=True)),
    }
    changed = None
    if request.POST.get("post") == "yes":
        # The counts of someone who is talking right now would never hold still.
        checked = ("rows",) if "any_counts" in request.POST else ("rows", "counts")
        differing = (n for n in checked if request.POST.get(f"asked_{n}", asked[n]) != asked[n])
        if not (changed := next(differing, None)):
            forget_pages()
            return None
    repeated = [
        (name, value)
        for name, values in request.POST.lists()
        for value in values
        if name not in _NOT_REPEATED
    ]
    return site.render(
        request, template, repeated=repeated, asked=asked, changed=changed, counts=counts, **context
    )
