from collections.abc import Iterable, Mapping

from django.http import StreamingHttpResponse

# Without these, a proxy may hold the events back until the last.
_UNBUFFERED = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}


def event_stream(
    events: Iterable[bytes | None], headers: Mapping[str, str] | None = None
) -> StreamingHttpResponse:
    """A reply of server-sent events."""
    kind = "text/event-stream; charset=utf-8"
    return StreamingHttpResponse(events, kind, headers={**(headers or {}), **_UNBUFFERED})
