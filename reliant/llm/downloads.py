"""Models that run in this process: where their files are, and fetching them from Hugging Face."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from django.conf import settings
from filelock import FileLock


class DownloadFailed(Exception):
    pass


def folder_of(name: str) -> Path:
    """The folder that `name` is, or else the one that its download goes to."""
    chosen = Path(name).expanduser()
    if chosen.is_dir():
        return chosen
    return Path(settings.DATA_DIR) / "models" / name.replace("/", "--")


def download(
    name: str,
    needed: Sequence[str],
    optional: Sequence[str],
    ignored: Sequence[str] = (),
    *,
    quietly: bool = False,
) -> None:
    """Fetch the files that match these patterns, unless the model is already here."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    if quietly:
        disable_progress_bars()

    folder = folder_of(name)
    # Renamed when whole, so that an interrupted download is resumed and never loaded.
    partial = folder.with_name(f"{folder.name}.partial")
    with _failures_explained(name):
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{partial}.lock"):
            if folder.is_dir():
                return
            snapshot_download(
                name,
                local_dir=partial,
                allow_patterns=[*needed, *optional],
                ignore_patterns=list(ignored),
            )
            # Out of reach of the hub, its client settles for whatever an earlier try left.
            for pattern in needed:
                if not any(partial.glob(pattern)):
                    raise DownloadFailed(f"{pattern} did not arrive")
            partial.rename(folder)


def first_on_hub(name: str, files: Sequence[str]) -> str:
    """The first of these files that the model has."""
    from huggingface_hub import model_info

    with _failures_explained(name):
        listed = {file.rfilename for file in model_info(name, timeout=30).siblings or ()}
        if found := next(filter(listed.__contains__, files), None):
            return found
        raise DownloadFailed(f"it has none of {', '.join(files)}")


@contextmanager
def _failures_explained(name: str) -> Iterator[None]:
    try:
        if Path(name).expanduser().is_dir() or name.startswith(("/", "~", ".")):
            raise DownloadFailed("it is not a folder that holds a model")
        yield
    except Exception as error:
        # The hub's client raises its own, its HTTP library's and the system's errors.
        raise DownloadFailed(f"Could not fetch the model {name}: {error}") from error
