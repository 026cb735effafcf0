"""Time import, search, schemas, outputs, long threads and background work, at two sizes."""

from benchmarks.harness.processes import run_benchmark
from benchmarks.harness.sizes import compare_sizes

if __name__ == "__main__":
    run_benchmark(lambda: compare_sizes(__doc__, "benchmarks.routes_inside", usual=100))
