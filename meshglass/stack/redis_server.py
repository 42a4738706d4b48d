"""A private Redis. It holds only commands in flight, so nothing is saved."""

import json
import os
import re
import ssl
from pathlib import Path

import redis

from meshglass.stack.datadir import DataDir, write_private
from meshglass.stack.supervisor import Service, Supervisor
from probes.addresses import is_loopback, join_port, resolve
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
    password = data.secret("redis")
    if certificate := os.environ.get("MESHGLASS_REDIS_TLS_CERT"):
        listening, url, agents_url = _over_tls(certificate, password)
    else:
        port = data.port("redis", [address])
        listening = f"bind {address}\nport {port}\n"
        url, agents_url = f"redis://:{password}@{join_port(reach_at, port)}/0", f"redis://{join_port(address, port)}/0"
    config = data.path / "secrets" / "redis.conf"
    write_private(config, f'{listening}requirepass {password}\nsave ""\nmaxmemory 256mb\n')
    supervisor.start(Service("redis", [find_binary(), str(config)]))
    supervisor.wait_for("redis", lambda: _answers(url))
    return {"MESHGLASS_REDIS_URL": url, "MESHGLASS_AGENT_REDIS_URL": agents_url}


def _over_tls(certificate: str, password: str) -> tuple[str, str, str]:
    """Redis's settings, the centre's URL and the agents'. There is no plain port, as it would share the addresses."""
    agents_url, key = os.environ.get("MESHGLASS_AGENT_REDIS_URL", ""), os.environ.get("MESHGLASS_REDIS_TLS_KEY")
    named = re.fullmatch(r"rediss://([^/@]+):(\d{1,5})(/0?)?", agents_url)
    if not named or not key:
        raise MeshglassError(
            "MESHGLASS_REDIS_TLS_CERT needs MESHGLASS_REDIS_TLS_KEY, and MESHGLASS_AGENT_REDIS_URL=rediss://NAME:PORT/0"
        )
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key)
    except OSError as error:
        raise MeshglassError(f"cannot use {certificate} and {key} for TLS: {error.strerror}") from error
    name, port = named[1].strip("[]"), int(named[2])
    own = resolve(name) if is_loopback(name) else None
    listening = f"bind {own or '* -::*'}\nport 0\ntls-port {port}\ntls-auth-clients no\n"
    for what, file in (("cert", certificate), ("key", key)):
        listening += f"tls-{what}-file {json.dumps(str(Path(file).absolute()), ensure_ascii=False)}\n"
    # The centre stays on loopback, which the certificate does not name.
    return listening, f"rediss://:{password}@{join_port(own or '127.0.0.1', port)}/0?ssl_cert_reqs=none", agents_url


def _answers(url: str) -> bool:
    try:
        with redis.Redis.from_url(url, socket_timeout=2) as server:
            return bool(server.ping())
    except redis.RedisError:
        return False
