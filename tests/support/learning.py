"""How a scripted model tells learning's two questions apart, and answers the check."""

import re

from memory.learning import checking, extraction


def is_extraction(request):
    return request.system.startswith(extraction.SYSTEM)


def is_check(request):
    return request.system.startswith(checking.SYSTEM)


def is_learning(request):
    return is_extraction(request) or is_check(request)


def numbered(tag, request):
    found = re.findall(
        rf'<{tag} number="(\d+)">(.*?)</{tag}>', request.messages[0]["content"], re.S
    )
    return {int(number): text for number, text in found}


def verdicts(request, rejecting=()):
    """Supports every claim but those with these texts."""
    claims = numbered("claim", request).items()
    return {"verdicts": [{"number": n, "supported": text not in rejecting} for n, text in claims]}
