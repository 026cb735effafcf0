"""A scripted model that knows only what it is sent, so it remembers only what is injected."""

import re

from tests.pals.stage import claim
from tests.support.learning import is_check, is_extraction, numbered, verdicts

_DETAILS = {
    "name": r"[Mm]y name is ([^,.<]+)",
    "email": r"([\w.]+@[\w.]+\w)",
    "phone": r"phone is ([\d() -]+\d)",
}


def answer(request):
    if is_check(request):
        return verdicts(request)
    if is_extraction(request):
        said = numbered("participant", request)
        facts = [claim(line, line, number) for number, line in said.items()]
        return {"facts": facts, "summary": "They introduced themselves."}
    if '"email"' not in request.text:
        return "I see."
    found = {name: re.findall(pattern, request.prompt) for name, pattern in _DETAILS.items()}
    contact = {name: values[-1] if values else None for name, values in found.items()}
    return {**contact, "name": contact["name"] or "Unknown"}


def support_ticket(request):
    order = next(iter(re.findall(r"A-\d+", request.prompt)), None)
    said = request.prompt.rpartition("</memory>")[2]
    topic = "delivery" if "arrived" in said else "payment" if "paid" in said else "other"
    reply = f"I will look into order {order}." if order else "Which order is it?"
    return {"order_number": order, "topic": topic, "reply": reply}
