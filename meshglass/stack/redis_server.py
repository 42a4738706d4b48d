"""A private Redis. It holds only commands in flight, so nothing is saved."""

import redis

from meshglass.stack.datadir import DataDir, write_private
from meshglass.stack.supervisor import Service, Supervisor
from probes.addresses import join_port
from probes.errors import MeshglassError
from probes.tools.runner import find_program


def find_binary() -> str:
    program = find_program("redis-server") or find_program("valkey-server")
    if program is None:
        raise MeshglassError(
            "found no Redis. Install it (Debian: sudo apt-get install redis-server), or set MESHGLASS_REDIS_URL."
        )
    return program


def start(data: DataDir, supervisor: Supervisor, address: str, reach_at: str) -> dict[str, str]:
    """Listens where the web server does, because agents need both. Returns the settings that name it."""
    port, password = data.port("redis", [address]), data.secret("redis")
    config = data.path / "secrets" / "redis.conf"
    write_private(config, f'bind {address}\nport {port}\nrequirepass {password}\nsave ""\nmaxmemory 256mb\n')
    supervisor.start(Service("redis", [find_binary(), str(config)]))
    url = f"redis://:{password}@{join_port(reach_at, port)}/0"
    supervisor.wait_for("redis", lambda: _answers(url))
    return {"MESHGLASS_REDIS_URL": url, "MESHGLASS_AGENT_REDIS_URL": f"redis://{join_port(address, port)}/0"}


def _answers(url: str) -> bool:
    try:
        with redis.Redis.from_url(url, socket_timeout=2) as server:
            return bool(server.ping())
    except redis.RedisError:
        return False
