"""Also imported by schemathesis, whose environment has none of the project."""


def aimed_at(receiver_url, body):
    """The body, with every address that the server would deliver to replaced by the receiver's."""
    if isinstance(body, bytes):
        return body.replace(b"url", b"")
    if isinstance(body, list):
        return [aimed_at(receiver_url, item) for item in body]
    if not isinstance(body, dict):
        return body
    return {
        name: receiver_url
        if name in ("url", "callback_url") and isinstance(value, str) and value
        else aimed_at(receiver_url, value)
        for name, value in body.items()
    }
