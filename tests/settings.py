"""The product's own settings, on a database and a data folder that belong to this test process.

They are chosen through the environment, so that the processes that tests start share them.
"""

import os
import tempfile
from urllib.parse import urlsplit

# With DATABASE_URL set, the suite makes a database of its own on that server.
POSTGRES_URL = os.environ.setdefault("TEST_POSTGRES_URL", os.environ.get("DATABASE_URL", ""))

for name in list(os.environ):
    if name.startswith("RELIANT_") or name.endswith(("_API_KEY", "_BASE_URL", "_DEFAULT_MODEL")):
        del os.environ[name]
_data_dir = tempfile.TemporaryDirectory(prefix="reliant-test-", ignore_cleanup_errors=True)
os.environ.update(RELIANT_DATA_DIR=_data_dir.name, RELIANT_ENV_FILE=os.devnull, DATABASE_URL="")
os.environ["RELIANT_EMBEDDING_MODEL"] = "none"
if POSTGRES_URL.startswith("postgres"):
    own = urlsplit(POSTGRES_URL)._replace(path=f"/reliant_test_{os.getpid()}")
    os.environ["DATABASE_URL"] = own.geturl()

from reliant.settings import *  # noqa: E402, F403

PASSWORD_HASHERS = [
    "django.contrib.auth.hashers.MD5PasswordHasher",
    "django.contrib.auth.hashers.PBKDF2PasswordHasher",
]
LOGGING["loggers"]["reliant"]["level"] = "WARNING"  # noqa: F405
