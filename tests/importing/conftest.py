import io
import json
from itertools import count

import pytest
from django.core.management import call_command


@pytest.fixture
def run(api, tmp_path):
    """Takes the options as one string, then each file as bytes or as a JSON value."""
    numbers = count(1)

    def run(options, *files):
        paths, out = [tmp_path / f"file{next(numbers)}.json" for _ in files], io.StringIO()
        for path, content in zip(paths, files, strict=True):
            path.write_bytes(content if type(content) is bytes else json.dumps(content).encode())
        arguments = [*paths, "--project", api.project.name, *options.split()]
        call_command("import_history", *arguments, stdout=out, verbosity=0)
        return out.getvalue()

    return run
