"""Each host's own Redis user and key prefix, so that no agent can read or write another's commands."""

import hashlib
import logging
from contextlib import closing
from urllib.parse import urlsplit

import msgspec
import redis
from celery import current_app
from django.conf import settings
from django.utils.crypto import salted_hmac

from probes.addresses import join_port
from probes.agent.messages import ORDER_TASK, QUEUE, Broker, Order
from probes.models import Host

log = logging.getLogger(__name__)

_USER_PREFIX = "meshglass-host-"
_COMMANDS = """hello ping client|setname brpop llen lpush rpush multi exec watch unwatch hset hget hdel zadd zrem
    zrange zrevrangebyscore sadd srem smembers exists set get del evalsha script|load script|exists select"""


def _key_prefix(host: Host) -> str:
    return f"host:{host.pk}:"


def _derive(text: str) -> str:
    return salted_hmac("meshglass.broker", text, algorithm="sha256").hexdigest()


def _password(host: Host) -> str:
    # Derived, so that it is stored nowhere and changes with the host's token.
    return _derive(f"{host.pk}/{host.token_digest}")


def fingerprint(host: Host) -> str:
    """Changes when the agent must be told a new way to reach Redis."""
    return _derive(f"{settings.AGENT_REDIS_URL or settings.REDIS_URL} {host.token_digest}")[:8]


def _connect() -> "closing[redis.Redis]":
    return closing(redis.Redis.from_url(settings.REDIS_URL, socket_timeout=3, socket_connect_timeout=3))


def _users(server: redis.Redis) -> dict[str, str]:
    """Each host's user, and its rules, which hold the hash of its password."""
    lines = (str(line).split(" ", 2) for line in server.acl_list())
    return {name: rules for _, name, rules in lines if name.startswith(_USER_PREFIX)}


def _set_user(server: redis.Redis, host: Host, old_rules: str | None) -> None:
    if old_rules and hashlib.sha256(_password(host).encode()).hexdigest() not in old_rules:
        # `revoke` failed, or lost a race with the sweep. A new password alone would leave the old connections open.
        server.acl_deluser(f"{_USER_PREFIX}{host.pk}")
    rules = ["reset", "on", f">{_password(host)}", f"~{_key_prefix(host)}*", "resetchannels"]
    server.execute_command("ACL SETUSER", f"{_USER_PREFIX}{host.pk}", *rules, *(f"+{c}" for c in _COMMANDS.split()))


def grant(host: Host, centre_host: str) -> Broker:
    try:
        with _connect() as server:
            _set_user(server, host, _users(server).get(f"{_USER_PREFIX}{host.pk}"))
    except redis.RedisError as error:
        log.warning("cannot create the Redis user of %s yet: %s", host.name, error)  # sync_users will
    url = urlsplit(settings.AGENT_REDIS_URL or settings.REDIS_URL)
    # A wildcard address means "wherever you reached the web server".
    address = centre_host if url.hostname in (None, "0.0.0.0", "::") else str(url.hostname)
    login = f"{_USER_PREFIX}{host.pk}:{_password(host)}@{join_port(address, url.port or 6379)}"
    query = url.query or ("ssl_cert_reqs=required" if url.scheme == "rediss" else "")
    return Broker(url._replace(netloc=login, query=query).geturl(), _key_prefix(host))


def revoke(host: Host) -> None:
    """Also closes the user's open connections."""
    try:
        with _connect() as server:
            server.acl_deluser(f"{_USER_PREFIX}{host.pk}")
    except redis.RedisError as error:
        log.warning("cannot remove the Redis user of %s yet: %s", host.name, error)


def sync_users(host_names: list[str]) -> None:
    """Redis forgets its users when it restarts; the database is the record."""
    with _connect() as server:
        present = _users(server)
        for host in Host.objects.filter(name__in=host_names, token_digest__isnull=False):
            _set_user(server, host, present.pop(f"{_USER_PREFIX}{host.pk}", None))
        if present:
            server.acl_deluser(*present)


def send_order(host: Host, order: Order) -> None:
    # No eta or retry: an order carries its own slot, and one that arrives late is dropped by the agent.
    queue = _key_prefix(host) + QUEUE
    current_app.send_task(ORDER_TASK, [msgspec.to_builtins(order)], queue=queue, retry=False)
