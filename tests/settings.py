import os

# Placeholders, so that no real installation's settings are picked up. conftest.py starts private servers.
for name in [name for name in os.environ if name.startswith("MESHGLASS_") and name != "MESHGLASS_POSTGRES_BIN"]:
    del os.environ[name]
os.environ |= {
    "MESHGLASS_DATABASE_URL": "postgresql:///meshglass-placeholder",
    "MESHGLASS_REDIS_URL": "redis://127.0.0.1:1/0",
    "MESHGLASS_SECRET_KEY": "only for tests",
}

from meshglass.settings import *  # noqa: E402, F403
