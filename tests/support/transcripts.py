from memory.models import ThreadKind, Turn


def pal_turns():
    return Turn.objects.filter(thread__kind=ThreadKind.PAL).order_by("created_at", "pk")


def messages(role=None):
    """Of every conversation with a PAL."""
    said = (message for turn in pal_turns() for message in turn.messages)
    return [message for message in said if role in (None, message.role)]
