"""Settings come from MESHGLASS_* variables, listed in docs/install.md.

Without them, those of the `meshglass up` in the data directory are used, so that manage.py just works.
"""

import os
import secrets
from datetime import timedelta
from pathlib import Path

import environ
from django.core.exceptions import ImproperlyConfigured

from meshglass.stack.datadir import DataDir
from probes.units import UnitError, parse_seconds

if "MESHGLASS_DATABASE_URL" not in os.environ:
    for name, value in DataDir.default().environment().items():
        os.environ.setdefault(name, value)

env = environ.Env()
env.prefix = "MESHGLASS_"


def _keep(name: str, default: str) -> timedelta:
    try:
        keep = timedelta(seconds=parse_seconds(env.str(name, default)))
    except (UnitError, OverflowError) as error:
        raise ImproperlyConfigured(f"MESHGLASS_{name}: {error}") from error
    if not timedelta(days=2) <= keep <= timedelta(days=36500):
        raise ImproperlyConfigured(f"MESHGLASS_{name} must be from 2d to 100y")
    return keep


# A wheel carries templates/ and static/ inside this package; a checkout has them beside it.
_PACKAGE = Path(__file__).resolve().parent
_ASSETS = _PACKAGE if (_PACKAGE / "templates").is_dir() else _PACKAGE.parent

# With no database named, only commands that need no server can work, and any key will do for those.
SECRET_KEY = env.str("SECRET_KEY") if env.str("DATABASE_URL", "") else secrets.token_urlsafe(50)
DEBUG = env.bool("DEBUG", False)
ALLOWED_HOSTS = [*env.list("ALLOWED_HOSTS", default=[]), "localhost", "127.0.0.1", "[::1]"]
PUBLIC_URL = env.str("PUBLIC_URL", "").rstrip("/")  # for links in notices and generated configuration
PRIVATE = env.bool("PRIVATE", False)
SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https") if env.bool("BEHIND_PROXY", False) else None

DATABASES = {"default": env.db("DATABASE_URL", "postgresql:///meshglass")}
DATABASES["default"]["CONN_MAX_AGE"] = None
DATABASES["default"]["OPTIONS"] = {
    "server_side_binding": True,
    "prepare_threshold": 5,
    "connect_timeout": 5,
    **DATABASES["default"].get("OPTIONS", {}),
}
REDIS_URL = CELERY_BROKER_URL = env.str("REDIS_URL", "redis://127.0.0.1:6379/0")
AGENT_REDIS_URL = env.str("AGENT_REDIS_URL", "")

KEEP_RAW = _keep("KEEP_RAW", "7d")
KEEP_HOURLY = _keep("KEEP_HOURLY", "90d")
KEEP_TRACES = _keep("KEEP_TRACES", "90d")
KEEP_OUTPUT = _keep("KEEP_OUTPUT", "3d")

INSTALLED_APPS = ["django.contrib.staticfiles", "django.contrib.postgres", "probes", "alerts", "dashboard"]
INSTALLED_APPS += ["alerts.incidents", "alerts.maintenance", "alerts.delivery", "alerts.health"]
# No sessions and no CSRF middleware: nothing is written without a bearer token, which browsers do not add.
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "dashboard.middleware.FrontDoor",
]
ROOT_URLCONF = "meshglass.urls"
WSGI_APPLICATION = "meshglass.wsgi.application"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_ASSETS / "templates"],
        "OPTIONS": {"context_processors": ["dashboard.navigation.sections", "dashboard.access.visitor"]},
    }
]
STATIC_URL = "/static/"
STATICFILES_DIRS = [_ASSETS / "static"]
WHITENOISE_USE_FINDERS = True
DATA_UPLOAD_MAX_MEMORY_SIZE = 20_000_000
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
TIME_ZONE = "UTC"
USE_I18N = False

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "%(asctime)s %(levelname)s %(message)s"}},
    "filters": {
        # A check's HTTP status is its answer, not a fault of ours.
        "faults_only": {"()": "django.utils.log.CallbackFilter", "callback": lambda record: bool(record.exc_info)}
    },
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {"django.request": {"filters": ["faults_only"]}},
}
