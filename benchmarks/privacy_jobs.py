"""Time the privacy commands and retention, on small and on ten-times-large data."""

from benchmarks.harness.processes import run_benchmark
from benchmarks.harness.provider import Provider
from benchmarks.harness.sizes import compare_sizes


def code(size: int, provider: Provider) -> str:
    return (
        "import json; from benchmarks import dashboard_seed, privacy_jobs_inside; "
        f"dashboard_seed.seed({size}); print(json.dumps(privacy_jobs_inside.measure()))"
    )


if __name__ == "__main__":
    run_benchmark(lambda: compare_sizes(__doc__, code, usual=3000, least=100))
