"""Finding a centre's database and secrets: in a data directory, running or not, or by MESHGLASS_DATABASE_URL."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import django
import environ
import psycopg
from django.db import Error, connection

from meshglass.stack import postgres
from meshglass.stack.datadir import AlreadyRunning, DataDir, write_private
from meshglass.stack.supervisor import Supervisor
from probes.errors import MeshglassError

_KEY = "secrets/key"
_VARIABLES = {_KEY: "MESHGLASS_SECRET_KEY", "admin.token": "MESHGLASS_ADMIN_TOKEN"}
# The first belongs to one cluster, and `up` writes the others at each start.
_NOT_CARRIED = {"secrets/postgres", "secrets/environment.json", "secrets/redis.conf"}


class Site:
    def __init__(self, data: Path | None, say: Callable[[str], None]) -> None:
        """Also sets Django up, with no database yet."""
        self._given, self._say = dict(os.environ), say
        self._url = self._given.get("MESHGLASS_DATABASE_URL")
        self.data = DataDir(data.absolute()) if data else None if self._url else DataDir.default()
        os.environ["DJANGO_SETTINGS_MODULE"] = "meshglass.settings"
        os.environ |= {"MESHGLASS_DATABASE_URL": "postgresql:///none", "MESHGLASS_SECRET_KEY": "signs nothing"}
        django.setup()

    @contextmanager
    def connected(self, *, to_restore: bool) -> Iterator[None]:
        """The private database of an `up` that is stopped runs for this long."""
        with ExitStack() as cleanup:
            url = self._url_in(self.data, cleanup, to_restore) if self.data else self._url
            found = environ.Env.db_url_config(url)
            if "postgresql" not in found.get("ENGINE", ""):
                raise MeshglassError("MESHGLASS_DATABASE_URL must be like postgresql://USER:PASSWORD@HOST/NAME")
            options = connection.settings_dict["OPTIONS"] | found.get("OPTIONS", {})
            connection.settings_dict.update(found, OPTIONS=options)
            cleanup.callback(connection.close)
            try:
                yield
            except (Error, psycopg.Error) as error:
                raise MeshglassError(f"the database: {' '.join(str(error).split())[:400]}") from error

    def _url_in(self, data: DataDir, cleanup: ExitStack, to_restore: bool) -> str:
        last = data.environment().get("MESHGLASS_DATABASE_URL")
        if not (to_restore or self._url or last or (data.path / "private" / "postgres").exists()):
            raise MeshglassError(f"found no centre in {data.path}; give --data, or set MESHGLASS_DATABASE_URL")
        try:
            cleanup.enter_context(data.claimed())
        except AlreadyRunning:
            if to_restore:
                raise MeshglassError(f"Meshglass is running in {data.path}; stop it first") from None
            if url := self._url or last:
                return url
            raise MeshglassError(f"Meshglass is still starting in {data.path}; try again") from None
        if self._url:
            return self._url
        password = data.path / "secrets" / "postgres"
        if last and not (password.exists() and password.read_text().strip() in last):
            return last  # `up` was given a server
        supervisor = Supervisor(data.path / "logs", self._say)
        cleanup.callback(supervisor.stop_all)
        return postgres.start(data, supervisor, self._say)

    def files(self) -> dict[str, str]:
        """What agents, logins and walls depend on beside the database, by its place in a data directory."""
        if self.data is None:
            return {name: self._given[variable] for name, variable in _VARIABLES.items() if self._given.get(variable)}
        patterns = ("admin.token", "secrets/*", "private/web.port", "private/redis.port")
        paths = {str(path.relative_to(self.data.path)): path for one in patterns for path in self.data.path.glob(one)}
        found = {
            name: path.read_text()
            for name, path in paths.items()
            if name not in _NOT_CARRIED and path.is_file() and path.suffix != ".new"
        }
        key = self.data.environment().get(_VARIABLES[_KEY])  # the one in use, which may have been given to `up`
        return found | ({_KEY: key} if key else {})

    def take_files(self, files: dict[str, str]) -> None:
        key = files.get(_KEY, "").strip()
        given = self._given.get(_VARIABLES[_KEY])
        if key and given != key and (given or self.data is None):
            self._say(
                "warning: MESHGLASS_SECRET_KEY is not the backup's, so people and walls must log in again. "
                "The old key is in the backup's meshglass.json"
            )
        if self.data is None:
            return
        for name in files.keys() - _NOT_CARRIED:
            write_private(self.data.path / name, files[name])
        if key and not given and (last := self.data.environment()):
            self.data.save_environment(last | {_VARIABLES[_KEY]: key})
