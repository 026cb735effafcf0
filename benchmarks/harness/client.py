"""Single JSON requests, for setting a benchmark up. `load` sends the measured ones."""

import http.client
import json
from collections.abc import Mapping
from contextlib import closing
from typing import Any

from benchmarks.harness.processes import HOST, BenchmarkError


def request(
    port: int, method: str, path: str, body: object = None, headers: Mapping[str, str] | None = None
) -> Any:
    with closing(http.client.HTTPConnection(HOST, port, timeout=600)) as connection:
        connection.request(
            method,
            path,
            None if body is None else json.dumps(body),
            {"Content-Type": "application/json", **(headers or {})},
        )
        response = connection.getresponse()
        content = response.read()
    if response.status >= 300:
        raise BenchmarkError(f"{method} {path} answered {response.status}: {content[:500]!r}")
    return json.loads(content) if content else None
