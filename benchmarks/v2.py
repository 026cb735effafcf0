"""Time every /v2 route and learning, on small and on ten-times-large data."""

from benchmarks.harness.processes import run_benchmark
from benchmarks.harness.provider import Provider
from benchmarks.harness.sizes import compare_sizes

# Below this, the long conversation is learned before its passages have been timed.
MIN_SIZE = 400


def code(size: int, provider: Provider) -> str:
    return (
        "import json; from benchmarks import v2_inside, v2_seed; "
        f"v2_seed.seed({size}); print(json.dumps(v2_inside.measure({provider.port})))"
    )


if __name__ == "__main__":
    run_benchmark(lambda: compare_sizes(__doc__, code, usual=5000, least=MIN_SIZE, reply="I see."))
