"""Time import, search, schemas, outputs, long threads and background work, at two sizes."""

from benchmarks.harness.processes import run_benchmark
from benchmarks.harness.provider import Provider
from benchmarks.harness.sizes import compare_sizes


def code(size: int, provider: Provider) -> str:
    return (
        "import json; from benchmarks import routes_inside; "
        f"print(json.dumps(routes_inside.measure({provider.port}, {size})))"
    )


if __name__ == "__main__":
    run_benchmark(lambda: compare_sizes(__doc__, code, usual=100))
