"""Time every /v2 route and learning, on small and on ten-times-large data."""

from benchmarks.harness.processes import run_benchmark
from benchmarks.harness.sizes import compare_sizes

# Below this, the long conversation is learned before its passages have been timed.
MIN_SIZE = 400


if __name__ == "__main__":
    run_benchmark(
        lambda: compare_sizes(
            __doc__, "benchmarks.v2_inside", usual=5000, least=MIN_SIZE, reply="I see."
        )
    )
