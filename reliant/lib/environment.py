"""Reads settings from the environment, with the same result however the `.env` file got there."""

import re
from typing import Any

import environ

_QUOTED = re.compile(r"""(['"])(.*)\1""")


class Env(environ.Env):  # type: ignore[misc]
    def get_value(self, var: str, cast: Any = None, *args: Any, **kwargs: Any) -> Any:
        """django-environ would take a secret that starts with `$` for another variable's name."""
        value = self.ENVIRON.get(var)
        if value is None:
            return super().get_value(var, cast, *args, **kwargs)
        # Docker passes on the quotes around a value in a file.
        quoted = _QUOTED.fullmatch(value)
        return self.parse_value(quoted[2] if quoted else value, cast)
