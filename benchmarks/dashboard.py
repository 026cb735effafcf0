"""Time every page of the dashboard, on small and on ten-times-large data."""

from benchmarks.harness.processes import run_benchmark
from benchmarks.harness.sizes import compare_sizes

if __name__ == "__main__":
    run_benchmark(
        lambda: compare_sizes(__doc__, "benchmarks.dashboard_inside", usual=3000, least=100)
    )
