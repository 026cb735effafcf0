"""An environment for each peer, kept between runs in the user's cache folder."""

import sys
from pathlib import Path

from platformdirs import user_cache_path

from benchmarks.harness.processes import run


def cached_venv(requirements: Path) -> Path:
    """Install exactly these pinned requirements, and return the environment's `bin` folder."""
    venv = user_cache_path("reliant") / "benchmarks" / requirements.stem
    uv = [sys.executable, "-m", "uv", "--quiet"]
    run([*uv, "venv", "--allow-existing", "--python", sys.executable, venv])
    run([*uv, "pip", "sync", "--python", venv / "bin" / "python", requirements])
    return venv / "bin"
