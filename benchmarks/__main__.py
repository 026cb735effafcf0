"""`python -m benchmarks NAME` runs a benchmark. With no name, it lists them."""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module

from benchmarks.harness.processes import run_benchmark
from benchmarks.harness.sizes import compare_sizes


def _main_of(module: str) -> Callable[[], None]:
    return lambda: import_module(f"benchmarks.{module}").main()


BENCHMARKS: dict[str, tuple[str, Callable[[], None]]] = {
    "execute": ("One call with memory, beside three peers", _main_of("calls.execute")),
    "respond": ("A PAL's reply, beside an execute call", _main_of("calls.respond")),
    "batch": ("A batch of 100, beside calling the provider directly", _main_of("calls.batch")),
    "scale": ("1,000 calls in flight, and a million turns stored", _main_of("calls.scale")),
    "relay": ("Streams through the relay, beside the LiteLLM proxy", _main_of("relay.speed")),
    "cost": ("What a provider would bill for a conversation's input", _main_of("relay.cost")),
    "recall": ("What search finds and how fast, beside mem0", _main_of("recall")),
    "masking": ("What masking mistakes for a secret, and its time", _main_of("masking")),
    "lists": (
        "The list and metrics routes, with up to a million calls",
        partial(compare_sizes, "benchmarks.routes.lists", usual=10_000),
    ),
    "v2": (
        "Every /v2 route and learning, with up to 50,000 of everything",
        # With less, the long conversation is learned before its passages have been timed.
        partial(compare_sizes, "benchmarks.routes.v2", usual=5000, least=400, reply="I see."),
    ),
    "doors": (
        "The relay, /memory, MCP, imports and masking, for a person with up to 30,000 turns",
        partial(compare_sizes, "benchmarks.routes.doors", usual=3000, least=100, reply="I see."),
    ),
    "dashboard": (
        "Every page of the dashboard, with up to 60,000 people",
        partial(compare_sizes, "benchmarks.routes.dashboard", usual=3000, least=100),
    ),
    "privacy": ("Erasing and exporting 50,000 turns of a million", _main_of("operations.privacy")),
    "migration": ("Importing and migrating legacy tags", _main_of("operations.migration")),
    "backups": ("Starting, probes, backup and restore", _main_of("operations.backups")),
}


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        usage="%(prog)s NAME [--help] [options]",
        description="\n".join(f"{name:11}{about}" for name, (about, _) in BENCHMARKS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("name", choices=BENCHMARKS, metavar="NAME", help="one of the above")
    name = parser.parse_args(sys.argv[1:2] or ["--help"]).name
    # The benchmark reads the rest as its own command line.
    sys.argv[:2] = [f"{parser.prog} {name}"]
    run_benchmark(BENCHMARKS[name][1])


if __name__ == "__main__":
    main()
