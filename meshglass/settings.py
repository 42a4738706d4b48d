"""Settings come from MESHGLASS_* variables, listed in docs/install.md.

Without them, those of the `meshglass up` in the data directory are used, so that manage.py just works.
"""

import hmac
import os
import secrets
from datetime import timedelta
from ipaddress import ip_network
from pathlib import Path
from urllib.parse import urlsplit

import environ
from django.core.exceptions import ImproperlyConfigured

from meshglass.stack.datadir import DataDir
from probes.units import UnitError, parse_seconds

if "MESHGLASS_DATABASE_URL" not in os.environ:
    for name, value in DataDir.default().environment().items():
        os.environ.setdefault(name, value)

# Before numpy is imported. Its threads would spin on every core, and gain nothing on our small matrices.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

env = environ.Env()
env.prefix = "MESHGLASS_"


def _keep(name: str, default: str, least: str = "2d") -> timedelta:
    try:
        keep = timedelta(seconds=parse_seconds(env.str(name, default)))
    except (UnitError, OverflowError) as error:
        raise ImproperlyConfigured(f"MESHGLASS_{name}: {error}") from error
    if not timedelta(seconds=parse_seconds(least)) <= keep <= timedelta(days=36500):
        raise ImproperlyConfigured(f"MESHGLASS_{name} must be from {least} to 100y")
    return keep


def _listed(name: str, default: str = "", separator: str = ",") -> set[str]:
    return {word.strip() for word in (env.str(name, "") or default).split(separator)} - {""}


# A wheel carries templates/ and static/ inside this package; a checkout has them beside it.
_PACKAGE = Path(__file__).resolve().parent
_ASSETS = _PACKAGE if (_PACKAGE / "templates").is_dir() else _PACKAGE.parent

# With no database named, only commands that need no server can work, and any key will do for those.
SECRET_KEY = env.str("SECRET_KEY") if env.str("DATABASE_URL", "") else secrets.token_urlsafe(50)
DEBUG = env.bool("DEBUG", False)
ALLOWED_HOSTS = [*env.list("ALLOWED_HOSTS", default=[]), "localhost", "127.0.0.1", "[::1]"]
PUBLIC_URL = env.str("PUBLIC_URL", "").rstrip("/")  # for links in notices and generated configuration
PRIVATE = env.bool("PRIVATE", False)
PUBLIC_FLOWS = env.bool("PUBLIC_FLOWS", False)
BEHIND_PROXY = env.bool("BEHIND_PROXY", False)
SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https") if BEHIND_PROXY else None
HTTPS_ONLY = env.bool("HTTPS_ONLY", False)
if HTTPS_ONLY and not BEHIND_PROXY:
    raise ImproperlyConfigured("MESHGLASS_HTTPS_ONLY needs a TLS proxy, and MESHGLASS_BEHIND_PROXY")
SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = HTTPS_ONLY
SECURE_HSTS_SECONDS = 365 * 86400 if HTTPS_ONLY else 0
SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = HTTPS_ONLY
# `up`, its agents and health checks call on loopback, past the proxy. A redirect could not unsend a token anyway.
SECURE_REDIRECT_EXEMPT = [r"^api/", r"^healthz\Z"]
SILENCED_SYSTEM_CHECKS = [
    "security.W002",  # FrontDoor sets X-Frame-Options for whoever is logged in; walls are meant to be framed
    "security.W003",  # access.require runs Django's CSRF check on every write that a browser's login makes
]

AUTH_USER_MODEL = "dashboard.User"
_VALIDATORS = "django.contrib.auth.password_validation"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"{_VALIDATORS}.MinimumLengthValidator", "OPTIONS": {"min_length": 10}},
    {"NAME": f"{_VALIDATORS}.UserAttributeSimilarityValidator", "OPTIONS": {"user_attributes": ["name"]}},
    {"NAME": f"{_VALIDATORS}.CommonPasswordValidator"},
]
# Browsers share cookies between the ports of a host, so each centre names its own.
_COOKIE = f"meshglass_{hmac.new(SECRET_KEY.encode(), b'cookie names', 'sha256').hexdigest()[:8]}"
SESSION_COOKIE_NAME, CSRF_COOKIE_NAME, WALL_COOKIE_NAME = (f"{_COOKIE}_{use}" for use in ("login", "csrf", "wall"))
SESSION_COOKIE_AGE = int(_keep("LOGIN_LASTS", "7d", least="5m").total_seconds())
CSRF_COOKIE_HTTPONLY = True
_public = urlsplit(PUBLIC_URL)
CSRF_TRUSTED_ORIGINS = [f"{_public.scheme}://{_public.netloc}"] if _public.scheme and _public.netloc else []

try:
    PROXY_ADDRESSES = [ip_network(word) for word in _listed("PROXY_ADDRESSES")]
except ValueError as error:
    raise ImproperlyConfigured(f"MESHGLASS_PROXY_ADDRESSES: {error}") from error
PROXY_SECRET = env.str("PROXY_SECRET", "").strip()
PROXY_USER_HEADER = env.str("PROXY_USER_HEADER", "").strip()
PROXY_GROUPS_HEADER = env.str("PROXY_GROUPS_HEADER", "").strip()
PROXY_GROUP_SEPARATOR = env.str("PROXY_GROUP_SEPARATOR", "") or ","
PROXY_GROUPS = {
    "viewer": _listed("PROXY_VIEWERS", "*", PROXY_GROUP_SEPARATOR),
    "operator": _listed("PROXY_OPERATORS", "", PROXY_GROUP_SEPARATOR),
    "administrator": _listed("PROXY_ADMINISTRATORS", "", PROXY_GROUP_SEPARATOR),
}
PROXY_LOGOUT_URL = env.str("PROXY_LOGOUT_URL", "")
if 0 < len(PROXY_SECRET) < 24:
    raise ImproperlyConfigured("MESHGLASS_PROXY_SECRET must have 24 characters or more")
if PROXY_USER_HEADER and not PROXY_SECRET and not min((net.prefixlen for net in PROXY_ADDRESSES), default=0):
    raise ImproperlyConfigured(
        "MESHGLASS_PROXY_USER_HEADER needs MESHGLASS_PROXY_SECRET, or the proxy's own addresses in "
        "MESHGLASS_PROXY_ADDRESSES; without them anyone could send that header"
    )

DATABASES = {"default": env.db("DATABASE_URL", "postgresql:///meshglass")}
DATABASES["default"]["CONN_MAX_AGE"] = None
DATABASES["default"]["OPTIONS"] = {
    "server_side_binding": True,
    "prepare_threshold": 5,
    "connect_timeout": 5,
    **DATABASES["default"].get("OPTIONS", {}),
}
QUERY_TIMEOUT = _keep("QUERY_TIMEOUT", "30s", least="1s")  # in the web server alone
REDIS_URL = CELERY_BROKER_URL = env.str("REDIS_URL", "redis://127.0.0.1:6379/0")
AGENT_REDIS_URL = env.str("AGENT_REDIS_URL", "")

KEEP_RAW = _keep("KEEP_RAW", "7d")
KEEP_HOURLY = _keep("KEEP_HOURLY", "90d")
KEEP_TRACES = _keep("KEEP_TRACES", "90d")
KEEP_OUTPUT = _keep("KEEP_OUTPUT", "3d")
KEEP_AUDIT = _keep("KEEP_AUDIT", "400d")
if not (_disk_gb := env.str("DATABASE_DISK_GB", "").strip() or "0").isdecimal() or len(_disk_gb) > 9:
    raise ImproperlyConfigured("MESHGLASS_DATABASE_DISK_GB must be a whole number of gigabytes, like 500")
DATABASE_DISK_BYTES = int(_disk_gb) * 10**9

INSTALLED_APPS = [
    *(f"django.contrib.{app}" for app in ("staticfiles", "postgres")),
    *("probes", "probes.captures", "probes.experiments"),
    *("alerts", "alerts.delivery", "alerts.findings", "alerts.health", "alerts.imports", "alerts.incidents"),
    *("alerts.maintenance", "alerts.routers"),
    *("dashboard", "dashboard.directory", "dashboard.reports"),
    *("dashboard.compat.archivers", "dashboard.compat.esmond", "dashboard.compat.maddash"),
    *(f"django.contrib.{app}" for app in ("auth", "contenttypes", "sessions")),
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "dashboard.middleware.Cookies",
    "dashboard.middleware.FrontDoor",
]
HEALTH_PARTS = ["dashboard.reports.health.mailed_reports"]  # of the layers that alerts.health may not import
ROOT_URLCONF = "meshglass.urls"
WSGI_APPLICATION = "meshglass.wsgi.application"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_ASSETS / "templates"],
        "OPTIONS": {
            "context_processors": [
                "dashboard.navigation.sections",
                "dashboard.accounts.access.visitor",
                "dashboard.compat.archivers.notice.unmatched",
            ]
        },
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
