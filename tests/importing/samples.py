"""Small exports in each product's shape, and ways to see what was stored."""

from itertools import pairwise

from memory.models import ConversationThread, StoreFact, Turn

MARCH = 1740819600  # 2025-03-01 09:00 UTC


def day(number, minute=0):
    return f"2025-03-{number:02}T09:{minute:02}:00+00:00"


def turns(person="ana"):
    threads = ConversationThread.objects.filter(end_user__identifier=person, kind="chat")
    found = Turn.objects.filter(thread__in=threads).order_by("created_at", "pk")
    assert sum(thread.turn_count for thread in threads) == len(found)
    return [(turn.input, turn.output) for turn in found]


def dates():
    return [turn.created_at.isoformat() for turn in Turn.objects.order_by("created_at")]


def facts(person="ana", *, retired=False):
    found = StoreFact.objects.filter(bucket__end_user__identifier=person, bucket__pal=None)
    found = found.filter(retired_at__isnull=not retired).order_by("said_at", "pk")
    return [fact.text for fact in found]


def memory(text, number=1, **fields):
    record = {"id": f"id-{number}", "memory": text, "hash": "9f", "metadata": None}
    return record | {"created_at": day(number), "updated_at": None, "user_id": "ana"} | fields


def said(role, content, **fields):
    return {"role": role, "content": content, **fields}


def zep(role, content, minute, **fields):
    return said(role, content, **{"uuid": f"u{minute}", "created_at": day(1, minute), **fields})


def edge(fact, number=1, **fields):
    record = {"uuid": f"e{number}", "name": "IS", "fact": fact, "created_at": day(number)}
    return record | {"valid_at": None, "invalid_at": None, "expired_at": None} | fields


def node(role, *parts, at=None, kind="text", **fields):
    content = {"content_type": kind, "parts": list(parts)}
    message = {"author": {"role": role}, "create_time": at, "content": content}
    return message | {"recipient": "all", "metadata": {}} | fields


def conversation(name, *messages, at=MARCH, **fields):
    ids = [f"{name}-{number}" for number in range(len(messages) + 1)]
    mapping = {ids[0]: {"id": ids[0], "parent": None, "message": None}}
    for (parent, own), message in zip(pairwise(ids), messages, strict=True):
        mapping[own] = {"id": own, "parent": parent, "message": {"id": own, **message}}
    record = {"title": name, "create_time": at, "mapping": mapping, "current_node": ids[-1]}
    return record | {"id": name} | fields


def chat(name, text="Hi", answer="Hello", **fields):
    return conversation(name, node("user", text), node("assistant", answer), **fields)
