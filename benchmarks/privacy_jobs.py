"""Time the privacy commands and retention, on small and on ten-times-large data."""

from benchmarks.harness.processes import run_benchmark
from benchmarks.harness.sizes import compare_sizes

if __name__ == "__main__":
    run_benchmark(
        lambda: compare_sizes(__doc__, "benchmarks.privacy_jobs_inside", usual=3000, least=100)
    )
