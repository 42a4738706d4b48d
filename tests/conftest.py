import environ
import pytest
from django.conf import settings
from hypothesis import settings as hypothesis_settings

from meshglass.stack import postgres, redis_server
from meshglass.stack.datadir import DataDir
from meshglass.stack.supervisor import Supervisor

hypothesis_settings.register_profile("seeded", derandomize=True, max_examples=150, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")


@pytest.fixture(scope="session")
def django_db_modify_db_settings(tmp_path_factory):
    """Real TimescaleDB and Redis, started the way `meshglass up` starts them."""
    data = DataDir(tmp_path_factory.mktemp("servers"))
    supervisor = Supervisor(data.path / "logs", print)
    with data.claimed():
        try:
            settings.DATABASES["default"].update(environ.Env.db_url_config(postgres.start(data, supervisor, print)))
            settings.REDIS_URL = redis_server.start(data, supervisor, "127.0.0.1", "127.0.0.1")["MESHGLASS_REDIS_URL"]
            yield
        finally:
            supervisor.stop_all()
