"""Every setting comes from the environment; docs/configuration.md describes each."""

from contextlib import suppress
from datetime import timedelta
from ipaddress import ip_network
from pathlib import Path

import django_stubs_ext
from django.core.exceptions import ImproperlyConfigured
from platformdirs import user_data_dir

from reliant.lib import secret_file
from reliant.lib.environment import Env
from reliant.lib.postgresql import pooling
from reliant.lib.sqlite import wal

django_stubs_ext.monkeypatch()

env = Env()
env.read_env(env.str("RELIANT_ENV_FILE", ".env"))

DATA_DIR = Path(env.str("RELIANT_DATA_DIR", "") or user_data_dir("reliant")).expanduser().resolve()
# Whatever needs the folder says so itself, and PostgreSQL with a SECRET_KEY needs none.
with suppress(OSError):
    DATA_DIR.mkdir(mode=0o700, parents=True, exist_ok=True)

# Models

DEFAULT_MODEL = env.str("RELIANT_DEFAULT_MODEL", "")
LEARNING_MODEL = env.str("RELIANT_LEARNING_MODEL", "")
EMBEDDING_MODEL = env.str("RELIANT_EMBEDDING_MODEL", "") or "Xenova/all-MiniLM-L6-v2"
LLM_PROVIDERS = {
    name: {
        setting: env.str(f"{name}_{setting}".upper(), "")
        for setting in ("api_key", "base_url", "default_model")
    }
    for name in ("anthropic", "openai", "gemini", "groq", "mistral", "local", "embedded")
}

# Limits

MAX_OUTPUT_TOKENS = env.int("RELIANT_MAX_OUTPUT_TOKENS", 8192)
CALL_TIMEOUT_SECONDS = env.float("RELIANT_CALL_TIMEOUT_SECONDS", 120)
MAX_MEMORY_WINDOW = env.int("RELIANT_MAX_MEMORY_WINDOW", 100)
MAX_CALLS_IN_FLIGHT = env.int("RELIANT_MAX_CALLS_IN_FLIGHT", 1000)
CONVERSATION_IDLE_MINUTES = env.float("RELIANT_CONVERSATION_IDLE_MINUTES", 30)
DATA_UPLOAD_MAX_MEMORY_SIZE = env.int("RELIANT_MAX_BODY_BYTES", 2 * 1024 * 1024)
RELAY_MAX_BODY_BYTES = env.int("RELIANT_RELAY_MAX_BODY_BYTES", 32 * 1024 * 1024)
UPLOAD_TIMEOUT_SECONDS = env.float("RELIANT_UPLOAD_TIMEOUT_SECONDS", 30)
ONE_CORE = env.bool("RELIANT_ONE_CORE", True)
INDEX_CACHE_BYTES = env.int("RELIANT_INDEX_CACHE_BYTES", 256 * 1024 * 1024)
INDEX_IDLE_SECONDS = env.float("RELIANT_INDEX_IDLE_SECONDS", 300)

# Integrations

IDEMPOTENCY_HOURS = env.float("RELIANT_IDEMPOTENCY_HOURS", 24)
IDEMPOTENCY_LEASE_SECONDS = env.float("RELIANT_IDEMPOTENCY_LEASE_SECONDS", 30)
WEBHOOK_TIMEOUT_SECONDS = env.float("RELIANT_WEBHOOK_TIMEOUT_SECONDS", 10)
try:
    WEBHOOK_ALLOWED_NETWORKS = [
        ip_network(network.strip())
        for network in env.list("RELIANT_WEBHOOK_ALLOWED_NETWORKS", default=[])
    ]
except ValueError as error:
    raise ImproperlyConfigured(f"RELIANT_WEBHOOK_ALLOWED_NETWORKS: {error}.") from None

# Database

# There, nothing may outlive a transaction: no prepared statement, and no server-side cursor.
BEHIND_PGBOUNCER = env.bool("RELIANT_BEHIND_PGBOUNCER", False)

_database = env.db_url_config(env.str("DATABASE_URL", "") or "sqlite://")
if _database.get("ENGINE") == "django.db.backends.sqlite3":
    if _database["NAME"] == ":memory:":
        _database["NAME"] = str(DATA_DIR / "reliant.sqlite3")
    _database["ENGINE"] = "reliant.lib.sqlite"
    _database["OPTIONS"] = {
        "transaction_mode": "IMMEDIATE",
        # Writers must outwait the VACUUM that follows an erasure, of however large a file.
        "timeout": 600,
        "init_command": (
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA secure_delete=ON; "
            + wal.PRAGMAS
        ),
    }
elif _database.get("ENGINE") == "django.db.backends.postgresql":
    _database["ENGINE"] = "reliant.lib.postgresql"
    _database["OPTIONS"] = {
        "connect_timeout": 5,
        # A database that vanishes from the network is given up in 20 s, and not in 15 minutes.
        "tcp_user_timeout": 20_000,
        "keepalives_idle": 5,
        "keepalives_interval": 5,
        "keepalives_count": 3,
        # Django's default, None, would keep the hand-written statements from being prepared.
        "prepare_threshold": None if BEHIND_PGBOUNCER else 5,
        "pool": {
            "min_size": 1,
            "max_size": env.int("RELIANT_DATABASE_CONNECTIONS", 10),
            "timeout": pooling.WAIT_SECONDS,
            # Giving up early keeps the pool's backoff short, so it recovers with the database.
            "reconnect_timeout": 3,
        },
        **_database.get("OPTIONS", {}),
    }
    _database["DISABLE_SERVER_SIDE_CURSORS"] = BEHIND_PGBOUNCER
else:
    raise ImproperlyConfigured("DATABASE_URL must start with postgres:// or sqlite://.")
DATABASES = {"default": _database}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

# Security

DEBUG = env.bool("RELIANT_DEBUG", False)
SECRET_KEY, SECRET_KEY_PROBLEM = env.str("SECRET_KEY", ""), ""
try:
    SECRET_KEY = SECRET_KEY or secret_file.read_or_create(DATA_DIR / "secret_key")
except ImproperlyConfigured as error:
    # Raised on migrating and on serving. A backup needs no key.
    SECRET_KEY_PROBLEM = str(error)
ALLOWED_HOSTS = env.list("ALLOWED_HOSTS", default=["localhost", "127.0.0.1", "[::1]"])
CSRF_TRUSTED_ORIGINS = env.list("CSRF_TRUSTED_ORIGINS", default=[])
PROMETHEUS_TOKEN = env.str("RELIANT_PROMETHEUS_TOKEN", "")
if env.bool("RELIANT_BEHIND_TLS_PROXY", False):
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("UserAttributeSimilarity", "MinimumLength", "CommonPassword", "NumericPassword")
]
CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        **{f"{kind}-src": ["'self'"] for kind in ("script", "style", "img", "connect")},
        **{name: ["'none'"] for name in ("default-src", "base-uri", "frame-ancestors")},
        "form-action": ["'self'"],
    }
}

# Dashboard login

# How many proxies in front of the server each add an address to X-Forwarded-For.
PROXY_COUNT = env.int("RELIANT_PROXY_COUNT", int(env.bool("RELIANT_BEHIND_TLS_PROXY", False)))
LOGOUT_REDIRECT_URL = "admin:login"
AUTHENTICATION_BACKENDS = [
    "axes.backends.AxesStandaloneBackend",
    "django.contrib.auth.backends.ModelBackend",
]
AXES_FAILURE_LIMIT = "reliant.dashboard.login.failure_limit"
AXES_COOLOFF_TIME = timedelta(minutes=15)
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_CLIENT_IP_CALLABLE = "reliant.dashboard.login.client_address"
AXES_LOCKOUT_TEMPLATE = "dashboard/locked_out.html"
AXES_RESET_ON_SUCCESS = AXES_DISABLE_ACCESS_LOG = AXES_ENABLE_RETRY_AFTER_HEADER = True
AXES_ENABLE_ADMIN = AXES_VERBOSE = AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = False
# Where the login page sends someone back to can hold a person's id.
AXES_SENSITIVE_PARAMETERS = ["username", "ip_address", "next"]

# Application

INSTALLED_APPS = [
    "reliant.operations",
    "reliant.dashboard.apps.DashboardConfig",
    "reliant.reference",
    "reliant.privacy",
    "pals",
    "memory",
    "schemas",
    "reliant.webhooks",
    "reliant.idempotency",
    "reliant.projects",
    "reliant.dashboard.apps.DashboardAdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "django.contrib.humanize",
    "axes",
    "drf_spectacular_sidecar",
]
# For pages in a browser. The API runs without middleware: see reliant.operations.handlers.
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "csp.middleware.CSPMiddleware",
    "reliant.dashboard.repeats.ActOnce",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "axes.middleware.AxesMiddleware",
]
ROOT_URLCONF = "reliant.urls"
WSGI_APPLICATION = "reliant.wsgi.application"
REST_FRAMEWORK = {"UNAUTHENTICATED_USER": None, "DEFAULT_AUTHENTICATION_CLASSES": ()}

_package = Path(__file__).parent
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        # The first is where the wheel puts them, the second where the checkout keeps them.
        "DIRS": [_package / "templates", _package.parent / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]
STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True

TIME_ZONE = "UTC"
USE_I18N = False

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"json": {"()": "reliant.lib.logs.JsonFormatter"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "reliant": {"level": env.str("RELIANT_LOG_LEVEL", "INFO").upper()},
        "django": {"handlers": [], "level": "WARNING"},
        # Its lines quote the path, which can hold a participant's tag.
        "django.request": {"level": "CRITICAL"},
    },
}
