"""Debian's nagios4 and icinga2, each run from a scratch folder with a configuration of its own."""

import grp
import ipaddress
import os
import pwd
import re
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import requests
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from probes.addresses import free_port
from tests.support import PLUGIN, eventually, run

USER, GROUP = pwd.getpwuid(os.geteuid()).pw_name, grp.getgrgid(os.getegid()).gr_name
WORDS = ("OK", "WARNING", "CRITICAL", "UNKNOWN")


def program(name):
    found = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    assert found, f"{name} is not installed; ./setup.sh --dev installs it"
    return found


@contextmanager
def scratch():
    """With the plugin in it. Not pytest's folder, whose path may be too long for a socket."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        Path(shutil.copy(PLUGIN, Path(name, "check_meshglass"))).chmod(0o755)
        yield Path(name)


@contextmanager
def _serving(argv, folder):
    with (folder / "output").open("w") as log:
        server = subprocess.Popen(argv, cwd=folder, stdout=log, stderr=log, start_new_session=True)
    try:
        yield
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


class Nagios:
    """It notifies by appending a line to a file, through a shell and in double quotes, as Debian's mail commands do."""

    def __init__(self, folder):
        self.folder, self.command_file = folder, folder / "nagios.cmd"
        (folder / "objects").mkdir()
        (folder / "results").mkdir()
        files = {"log_file": "log", "status_file": "status", "object_cache_file": "cache", "lock_file": "lock"}
        files |= {"temp_file": "temp", "temp_path": "", "check_result_path": "results", "query_socket": "query"}
        files |= {"command_file": "nagios.cmd", "cfg_dir": "objects", "log_archive_path": ""}
        settings = {key: folder / name for key, name in files.items()} | {
            "nagios_user": USER,
            "nagios_group": GROUP,
            "check_external_commands": 1,
            "status_update_interval": 2,
            "check_workers": 1,
            "service_freshness_check_interval": 1,
            "additional_freshness_latency": 0,
            "retain_state_information": 0,
            "use_syslog": 0,
            "check_for_updates": 0,
            "illegal_object_name_chars": "`~!$%^&*|'\"<>?,()=",
            "illegal_macro_output_chars": "`~$&|'\"<>",
        }
        (folder / "nagios.cfg").write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        said = "$NOTIFICATIONTYPE$ $SERVICESTATE$ $SERVICEDESC$: $HOSTALIAS$ $SERVICEDISPLAYNAME$ $SERVICEOUTPUT$"
        (folder / "objects/site.cfg").write_text(
            f"""
            define command {{
                command_name note
                command_line /bin/echo "{said}" >> {folder}/notified
            }}
            define contact {{
                contact_name night-shift
                host_notification_commands note
                service_notification_commands note
                host_notification_options n
                service_notification_options w,u,c,r
                host_notification_period meshglass-always
                service_notification_period meshglass-always
            }}
            define contactgroup {{
                contactgroup_name noc
                members night-shift
            }}
            """
        )

    def verify(self):
        return run(program("nagios4"), "-v", self.folder / "nagios.cfg")

    @contextmanager
    def running(self):
        with _serving([program("nagios4"), self.folder / "nagios.cfg"], self.folder):
            eventually(lambda: self.command_file.exists() and bool(self.services()), True, 30)
            yield self

    def services(self):
        with suppress(FileNotFoundError):
            blocks = re.findall(r"servicestatus \{\n(.*?)\n\t\}", (self.folder / "status").read_text(), re.DOTALL)
            found = [dict(line.strip().split("=", 1) for line in block.split("\n")) for block in blocks]
            return {(one["host_name"], one["service_description"]): one for one in found}
        return {}

    def states(self):
        checked = {key: one for key, one in self.services().items() if one["has_been_checked"] == "1"}
        return {key: WORDS[int(one["current_state"])] for key, one in checked.items()}

    def notified(self):
        with suppress(FileNotFoundError):
            return (self.folder / "notified").read_text().splitlines()
        return []


class Icinga:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port(["127.0.0.1"])
        self.url, self.ca_file = f"https://127.0.0.1:{self.port}", folder / "data/certs/ca.crt"
        self.user, self.password = "meshglass", "only for tests"
        for name in ("objects", "data/certs", "cache", "run", "log", "spool", "zones"):
            (folder / name).mkdir(parents=True)
        _make_certificate(folder / "data/certs")
        (folder / "icinga2.conf").write_text(
            f"""
            const NodeName = "node"
            include <itl>
            object Endpoint "node" {{}}
            object Zone "node" {{ endpoints = ["node"] }}
            object CheckerComponent "checker" {{}}
            object ApiListener "api" {{ bind_host = "127.0.0.1"; bind_port = {self.port} }}
            object ApiUser "{self.user}" {{
              password = "{self.password}"
              permissions = ["actions/process-check-result", "objects/query/Service"]
            }}
            include_recursive "objects"
            """
        )
        folders = {"Config": "", "Data": "data", "Cache": "cache", "InitRun": "run", "Log": "log"}
        folders |= {"Spool": "spool", "Zones": "zones"}
        self._argv = [program("icinga2"), "daemon", "-c", folder / "icinga2.conf", "-DConfiguration.Concurrency=2"]
        self._argv += [f"-DConfiguration.{name}Dir={folder / path}" for name, path in folders.items()]
        self._argv += [f"-DConfiguration.RunAsUser={USER}", f"-DConfiguration.RunAsGroup={GROUP}"]

    def verify(self):
        return run(*self._argv, "--validate")

    @contextmanager
    def running(self):
        with _serving(self._argv, self.folder):
            eventually(lambda: bool(self.services()), True, 60)
            yield self

    def services(self):
        with requests.Session() as session, suppress(requests.ConnectionError):
            session.trust_env = False
            login = (self.user, self.password)
            answer = session.get(f"{self.url}/v1/objects/services", auth=login, verify=str(self.ca_file), timeout=30)
            found = [one["attrs"] for one in answer.json().get("results", ())]
            return {(one["host_name"], one["name"]): one for one in found}
        return {}

    def states(self):
        return {key: WORDS[int(one["state"])] for key, one in self.services().items() if one["last_check_result"]}


def _make_certificate(folder):
    """One that is its own authority."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "node")])
    days = timedelta(days=100)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), now - days, now + days)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False)
        .add_extension(x509.BasicConstraints(True, None), True)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    for file in ("ca.crt", "node.crt"):
        (folder / file).write_bytes(certificate.public_bytes(pem))
    (folder / "node.key").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
