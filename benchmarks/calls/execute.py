"""Compare the cost of one call with memory on Reliant and on its peers."""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack

from benchmarks.calls import stacks
from benchmarks.calls.traffic import Traffic, check_stored, compare, print_comparison
from benchmarks.harness.options import parser_with_rounds, positive
from benchmarks.harness.postgres import Postgres, start_postgres
from benchmarks.harness.provider import Provider, start_provider
from benchmarks.harness.report import machine, progress
from benchmarks.workload import REPLY, WINDOW

STACKS: dict[str, Callable[[Provider, Postgres], AbstractContextManager[stacks.Stack]]] = {
    "reliant": lambda provider, postgres: stacks.reliant(
        "Reliant", provider, postgres.create_database("reliant"), postgres.pid
    ),
    "fastapi": lambda provider, postgres: stacks.fastapi_peer(
        "FastAPI + Instructor + SQL", "instructor_sql", "turns", provider, postgres
    ),
    "langgraph": lambda provider, postgres: stacks.fastapi_peer(
        "LangGraph", "langgraph_postgres", "checkpoints", provider, postgres
    ),
    "litellm": lambda provider, _: stacks.litellm_proxy(provider),
    "every-core": lambda provider, postgres: stacks.reliant(
        "Reliant, not kept on one core",
        provider,
        postgres.create_database("every_core"),
        postgres.pid,
        RELIANT_ONE_CORE="false",
    ),
    "sqlite": lambda provider, _: stacks.reliant("Reliant on SQLite", provider),
}
PEERS = [name for name in STACKS if name != "reliant"]


def main() -> None:
    parser = parser_with_rounds(__doc__)
    parser.add_argument(
        "--peers", nargs="*", choices=PEERS, default=PEERS, help="what to run beside Reliant"
    )
    parser.add_argument("--users", type=positive, default=100, help="users, with a thread each")
    parser.add_argument("--delay", type=float, default=0, help="seconds that the model takes")
    options = parser.parse_args()
    if options.callers > options.users:
        parser.error("--users must be at least --callers")

    with ExitStack() as running:
        postgres = running.enter_context(start_postgres())
        provider = running.enter_context(start_provider(REPLY))
        entrants = {}
        for name in dict.fromkeys(["reliant", *options.peers]):
            progress(f"Starting {name} and filling its threads")
            stack = running.enter_context(STACKS[name](provider, postgres))
            entrants[stack.name] = traffic = Traffic(stack, provider, range(options.users))
            for _ in range(WINDOW):
                traffic.send(options.users, options.callers)
        provider.script(REPLY, options.delay)
        results = compare(
            entrants, rounds=options.rounds, calls=options.calls, callers=options.callers
        )
        for traffic in entrants.values():
            check_stored(traffic.stack, traffic.acknowledged)

    print(
        f"{machine()}. {options.rounds} rounds of {options.calls} calls, "
        f"{options.callers} callers, {options.users} users, a {options.delay:g} s model."
    )
    print_comparison("Per call", results)
