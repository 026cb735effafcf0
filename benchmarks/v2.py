"""Time every /v2 route and learning, on small and on ten-times-large data."""

import argparse
import json
import os
from contextlib import ExitStack

from benchmarks.harness.options import positive
from benchmarks.harness.postgres import start_postgres
from benchmarks.harness.processes import (
    CHECKOUT,
    clean_environment,
    run,
    run_benchmark,
    scratch_folder,
)
from benchmarks.harness.product import MANAGE
from benchmarks.harness.provider import MODEL, Provider, start_provider
from benchmarks.harness.report import machine, print_table, progress

# Below this, the long conversation is learned before its passages have been timed.
MIN_SIZE = 400


def measure(provider: Provider, database_url: str, size: int) -> dict[str, list[float]]:
    with scratch_folder() as folder:
        env = clean_environment(
            RELIANT_DATA_DIR=str(folder),
            RELIANT_ENV_FILE=os.devnull,
            RELIANT_DEFAULT_MODEL=f"openai:{MODEL}",
            DATABASE_URL=database_url,
            **provider.settings,
        )
        code = (
            "import json; from benchmarks import v2_inside, v2_seed; "
            f"v2_seed.seed({size}); print(json.dumps(v2_inside.measure({provider.port})))"
        )
        run([*MANAGE, "migrate"], env=env, cwd=CHECKOUT)
        printed = run([*MANAGE, "shell", "--no-imports", "-c", code], env=env, cwd=CHECKOUT)
        return dict(json.loads(printed))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    databases = ["sqlite", "postgresql"]
    parser.add_argument("--only", nargs="+", choices=databases, default=databases, help="databases")
    parser.add_argument("--size", type=positive, default=5000, help="of the small data")
    options = parser.parse_args()
    if options.size < MIN_SIZE:
        parser.error(f"--size must be at least {MIN_SIZE}")
    sizes = (options.size, 10 * options.size)
    print(f"{machine()}. In process; CPU includes the database's.")
    for name in options.only:
        with start_provider("I see.") as provider, ExitStack() as stack:
            postgres = stack.enter_context(start_postgres()) if name == "postgresql" else None
            figures = []
            for size in sizes:
                progress(f"Measuring: {name}, {size:,}")
                url = postgres.create_database(f"size{size}") if postgres else ""
                figures.append(measure(provider, url, size))
        small, large = figures
        header = [f"{what} ms, {size:,}" for what in ("CPU", "Elapsed") for size in sizes]
        rows = [
            [label, *(f"{each[label][at]:.0f}" for at in (0, 1) for each in (small, large))]
            for label in small
        ]
        print_table(name, ["", *header], rows)


if __name__ == "__main__":
    run_benchmark(main)
