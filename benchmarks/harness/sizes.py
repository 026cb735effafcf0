"""Run code inside Reliant on a new database, at one size and at ten times that."""

import argparse
import json
from contextlib import ExitStack

from benchmarks.harness.options import positive
from benchmarks.harness.postgres import start_postgres
from benchmarks.harness.processes import CHECKOUT, HOST, run, scratch_folder
from benchmarks.harness.product import MANAGE, environment
from benchmarks.harness.provider import MODEL, Provider, start_provider
from benchmarks.harness.report import machine, print_table, progress


def measure(
    module: str, size: int, provider: Provider, database_url: str
) -> dict[str, list[float]]:
    """Runs the module's `measure(size, provider)`, which gives `Stopwatch.figures()`."""
    code = (
        f"import json; from {module} import measure; from {Provider.__module__} import Provider; "
        f"print(json.dumps(measure({size}, Provider({provider.port}))))"
    )
    with scratch_folder() as folder:
        env = environment(
            folder,
            database_url,
            RELIANT_DEFAULT_MODEL=f"openai:{MODEL}",
            RELIANT_WEBHOOK_ALLOWED_NETWORKS=HOST,
            **provider.settings,
            **provider.anthropic_settings,
        )
        run([*MANAGE, "migrate"], env=env, cwd=CHECKOUT)
        printed = run([*MANAGE, "shell", "--no-imports", "-c", code], env=env, cwd=CHECKOUT)
        return dict(json.loads(printed))


def compare_sizes(module: str, *, usual: int, least: int = 1, reply: str = "") -> None:
    """A benchmark's whole command line. `reply` is what the scripted model says."""
    parser = argparse.ArgumentParser(formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    databases = ["sqlite", "postgresql"]
    parser.add_argument("--only", nargs="+", choices=databases, default=databases, help="databases")
    parser.add_argument("--size", type=positive, default=usual, help="of the small data")
    options = parser.parse_args()
    if options.size < least:
        parser.error(f"--size must be at least {least}")
    sizes = (options.size, 10 * options.size)
    print(f"{machine()}. In process; CPU includes the database's.")
    for name in options.only:
        with start_provider(reply) as provider, ExitStack() as stack:
            postgres = stack.enter_context(start_postgres()) if name == "postgresql" else None
            figures = []
            for size in sizes:
                progress(f"Measuring: {name}, {size:,}")
                url = postgres.create_database(f"size{size}") if postgres else ""
                figures.append(measure(module, size, provider, url))
        header = [f"{what} ms, {size:,}" for what in ("CPU", "Elapsed") for size in sizes]
        rows = [
            [label, *(f"{each[label][at]:.0f}" for at in (0, 1) for each in figures)]
            for label in figures[0]
        ]
        print_table(name, ["", *header], rows)
