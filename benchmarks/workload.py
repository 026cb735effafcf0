"""The job that every stack is given, and the check that it was really done.

Each prompt carries a mark naming its user and turn. So what the provider received shows whether
a stack sent exactly that user's last ten turns.
"""

import json
import re
from collections.abc import Sequence

from benchmarks.harness.processes import BenchmarkError

WINDOW = 10
SYSTEM_PROMPT = "Extract the customer's contact details from the conversation."
EMAIL_PATTERN = "^[^@ ]+@[^@ ]+$"
SCHEMA = {
    "type": "object",
    "properties": {
        "name": {"type": "string"},
        "email": {"type": "string", "pattern": EMAIL_PATTERN},
        "phone": {"type": ["string", "null"]},
    },
    "required": ["name", "email", "phone"],
    "additionalProperties": False,
}
OUTPUT = {"name": "Marta Oliveira", "email": "marta@example.com", "phone": "+351 555 0142"}
REPLY = json.dumps(OUTPUT)

# These take `%s`, which Python and PostgreSQL's format() both understand.
END_USER = "user-%s"
PROMPT = (
    "About order u%st%s: the parcel has not arrived yet, and the tracking page has not changed "
    "since Monday. Could someone call me back this afternoon? My details are the same as before."
)
_MARK = re.compile(r"order u(\d+)t(\d+):")


def check_history(bodies: Sequence[str]) -> None:
    """Each request must hold its user's latest turns, both sides of each, and nothing else."""
    for body in bodies:
        marks = [(int(user), int(turn)) for user, turn in _MARK.findall(body)]
        if not marks:
            raise BenchmarkError("The provider was sent a request without the prompt.")
        user, turn = marks[-1]
        expected = [(user, number) for number in range(max(0, turn - WINDOW), turn + 1)]
        if marks != expected or body.count(OUTPUT["email"]) != len(expected) - 1:
            raise BenchmarkError(f"Turn {turn} of user {user} had the wrong history: {body}")
