"""A setting arrives as it was written, from the environment or from a `.env` file."""

import pytest

from tests.support.server import manage

SHOW = (
    "from django.conf import settings as s; print(s.SECRET_KEY, s.LLM_PROVIDERS['groq']['api_key'])"
)


@pytest.mark.parametrize("quote", ["", "'", '"'])
def test_a_secret_keeps_its_dollars_and_loses_its_quotes(tmp_path, quote):
    secret, file = "$HOME#a$b$$(c", tmp_path / ".env"
    file.write_text(f"SECRET_KEY={quote}{secret}{quote}\n")
    # Docker sets a variable to the rest of its line in the file, with any quotes.
    variables = {"RELIANT_ENV_FILE": str(file), "GROQ_API_KEY": f"{quote}{secret}{quote}"}
    shown = manage("shell", "--no-imports", "-c", SHOW, **variables)
    assert shown.stdout.split() == [secret, secret], shown.stderr
