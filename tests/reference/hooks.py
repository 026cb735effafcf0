"""Loaded by schemathesis: gives most requests real ids, and keeps every delivery on loopback."""

import json
import os
import random
from pathlib import Path
from urllib.parse import quote

import schemathesis

from tests.reference.loopback import aimed_at

SETUP = json.loads(Path(os.environ["FUZZ_SETUP"]).read_text())
chance = random.Random(0)


def _make_real(values, real, share):
    for name in sorted(real.keys() & values.keys()):
        if isinstance(values[name], str) and chance.random() < share:
            values[name] = real[name]


@schemathesis.hook
def before_call(context, case, kwargs):
    world = SETUP["worlds"][case.operation.label]
    for header in ("X-Reliant-Key", "x-api-key"):
        case.headers[header] = world["key"]
    case.headers["Authorization"] = f"Bearer {world['token']}"

    in_path = {name: quote(value, safe="") for name, value in world["ids"].items()}
    # The reference's own examples go first, before anything generated has changed the projects.
    is_example = case.meta.phase.name == "examples"
    share, fields = (1, SETUP["in_examples"]) if is_example else (0.8, SETUP["fields"])
    _make_real(case.path_parameters, in_path, share)
    _make_real(case.query, fields, share)
    if isinstance(case.body, dict):
        case.body = dict(case.body)
        _make_real(case.body, fields, share)
    case.body = aimed_at(SETUP["receiver"], case.body)
