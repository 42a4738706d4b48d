"""Starts the self-test in a process of its own, so that its traffic delays no OWAMP packet, and keeps it running."""

import logging
import os
import socket
import ssl
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from probes.addresses import family_of, join_port, resolve
from probes.errors import MeshglassError

log = logging.getLogger(__name__)


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    address: str | None  # None: every address
    port: int
    reports: str
    policy_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None

    @property
    def url(self) -> str:
        return f"{'https' if self.cert_file else 'http'}://{join_port(self.address or '*', self.port)}/"


def tls_context(settings: Settings) -> ssl.SSLContext | None:
    if settings.cert_file is None:
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    files = " and ".join(filter(None, (settings.cert_file, settings.key_file)))
    try:
        context.load_cert_chain(settings.cert_file, settings.key_file, password="")  # never prompt
    except ssl.SSLError as error:
        raise MeshglassError(f"found no PEM certificate with its own, unencrypted key in {files}") from error
    except OSError as error:
        raise MeshglassError(f"cannot read {files}: {error.strerror}") from error
    return context


def _listener(settings: Settings) -> socket.socket:
    try:
        if settings.address is None and socket.has_dualstack_ipv6():
            return socket.create_server(("::", settings.port), family=socket.AF_INET6, dualstack_ipv6=True)
        address = resolve(settings.address) if settings.address else "0.0.0.0"
        return socket.create_server((address, settings.port), family=family_of(address))
    except OSError as error:
        where = join_port(settings.address or "*", settings.port)
        raise MeshglassError(f"cannot listen on {where} for the self-test: {os.strerror(error.errno or 0)}") from error


def _keep_running(settings: Settings, listener: socket.socket, lifeline: int, stopping: threading.Event) -> None:
    argv = [sys.executable, "-P", "-m", "probes.selftest.process", str(listener.fileno())]
    argv.append(msgspec.json.encode(settings).decode())
    while not stopping.is_set():
        status = subprocess.run(argv, stdin=lifeline, pass_fds=[listener.fileno()], check=False).returncode
        if not stopping.wait(2):
            log.error("the self-test's process ended with status %d; starting it again", status)


@contextmanager
def running(settings: Settings) -> Iterator[None]:
    """What can be wrong with the settings is raised here, before anything starts."""
    tls_context(settings)
    try:
        Path(settings.reports).mkdir(0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=settings.reports).close()
    except OSError as error:
        raise MeshglassError(f"cannot keep self-test reports in {settings.reports}: {error.strerror}") from error
    with _listener(settings) as listener:
        stopping, (lifeline, our_end) = threading.Event(), os.pipe()
        keeper = threading.Thread(target=_keep_running, args=[settings, listener, lifeline, stopping], daemon=True)
        keeper.start()
        try:
            yield
        finally:
            stopping.set()
            os.close(our_end)
            keeper.join(5)
            os.close(lifeline)
