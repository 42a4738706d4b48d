"""Freeze today's stored formats as the next version under tests/data/formats: `python -m tests.formats.make`.

Run it once for each release. It starts servers of its own, and measures and sends nothing.
"""

import os
import tempfile
from pathlib import Path

import django
import environ
from django.conf import settings
from django.core.management import call_command
from django.db import connection

from meshglass.stack import postgres, redis_server
from meshglass.stack.datadir import DataDir
from meshglass.stack.supervisor import Supervisor
from tests.formats.versions import FOLDER, versions


def main():
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    from tests.formats.contents import write_version

    target = FOLDER / str(max((int(one.name) for one in versions()), default=0) + 1)
    with tempfile.TemporaryDirectory() as scratch, (data := DataDir(Path(scratch))).claimed():
        supervisor = Supervisor(data.path / "logs", print)
        try:
            connection.settings_dict.update(environ.Env.db_url_config(postgres.start(data, supervisor, print)))
            settings.REDIS_URL = redis_server.start(data, supervisor, "127.0.0.1", "127.0.0.1")["MESHGLASS_REDIS_URL"]
            call_command("migrate", verbosity=0)
            (made := data.path / "version").mkdir()
            write_version(made)
            target.mkdir(parents=True)
            for file in made.iterdir():
                (target / file.name).write_bytes(file.read_bytes())
        finally:
            connection.close()
            supervisor.stop_all()
    print(f"Wrote {target}")


if __name__ == "__main__":
    main()
