"""Real servers on loopback for notices to go to, and made-up incidents to send them."""

import email
import email.policy
import ipaddress
import json
import socket
import ssl
import subprocess
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import requests
from aiosmtpd.controller import Controller
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from django.utils import timezone

from alerts.delivery import courier, outbox
from alerts.incidents.models import Event, Incident
from probes.addresses import free_port
from tests.support import eventually

KEY = "whsec_" + "c2VjcmV0" * 4


class Hook(ThreadingHTTPServer):
    """Records each POST, then answers with the next of `answers`: a status, or a function of the handler."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _HookHandler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.posts, self.answers, self.otherwise = [], [], 200
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"{'https' if tls else 'http'}://{self.address}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Some tests hang up on purpose."""

    @property
    def bodies(self):
        return [json.loads(post.body) for post in self.posts]

    @property
    def events(self):
        return [(body["type"].removeprefix("incident."), body["data"]["incident"]["id"]) for body in self.bodies]


class _HookHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.posts.append(SimpleNamespace(path=self.path, headers=self.headers, body=body))
        answer = self.server.answers.pop(0) if self.server.answers else self.server.otherwise
        if callable(answer):
            answer(self)
        else:
            self.answer(answer)

    def answer(self, status, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(self.path.encode())  # as error pages do

    def log_message(self, *_):
        pass


class Mailbox:
    def __init__(self):
        self.mails, self.envelopes, self.refusals, self.verdict = [], [], {}, "250 OK"

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address not in self.refusals:
            envelope.rcpt_tos.append(address)
        return self.refusals.get(address, "250 OK")

    async def handle_DATA(self, server, session, envelope):
        if self.verdict.startswith("250"):
            self.envelopes.append(envelope)
            self.mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return self.verdict

    @property
    def subjects(self):
        return [str(mail["Subject"]) for mail in self.mails]

    def text(self, index=-1, form="plain"):
        return self.mails[index].get_body([form]).get_content().replace("\r\n", "\n")


@contextmanager
def smtp_server(**options):
    box, port = Mailbox(), free_port(["127.0.0.1"])
    box.settings = {"kind": "email", "smtp_host": "127.0.0.1", "smtp_port": port, "security": "none"}
    box.settings |= {"sender": "meshglass@example.net", "to": ["noc@example.net"]}
    controller = Controller(box, "127.0.0.1", port, server_hostname="localhost", **options)
    controller.start()
    try:
        yield box
    finally:
        controller.stop()


@contextmanager
def real_alertmanager(folder, port=None):
    port = port or free_port(["127.0.0.1"])
    (folder / "config.yml").write_text("route: {receiver: nobody}\nreceivers: [{name: nobody}]\n")
    argv = ["prometheus-alertmanager", f"--config.file={folder}/config.yml", f"--storage.path={folder}"]
    argv += [f"--web.listen-address=127.0.0.1:{port}", "--cluster.listen-address="]
    url = f"http://127.0.0.1:{port}"

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(argv, stderr=subprocess.DEVNULL) as server:
        try:
            eventually(listening, True, 30)
            yield SimpleNamespace(
                url=url, port=port, firing=lambda: requests.get(f"{url}/api/v2/alerts", timeout=10).json()
            )
        finally:
            server.terminate()


def certificate(folder, address="127.0.0.1"):
    """A server's TLS context, and the PEM that makes it trusted."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "test")])
    years = [datetime(year, 1, 1, tzinfo=UTC) for year in (2020, 2100)]
    made = x509.CertificateBuilder(name, name, key.public_key(), 1, *years)
    made = made.add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(address))]), False)
    pem = made.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
    forms = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    (folder / "server.pem").write_bytes(pem + key.private_bytes(*forms))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "server.pem")
    return context, pem.decode()


def add_channel(centre, name, **settings):
    answer = centre.admin.post("/api/v1/channels", {"name": name, **settings}, "application/json")
    assert answer.status_code == 200, answer.json()
    return answer.json()


def add_webhook(centre, hook, name="hook", **settings):
    return add_channel(centre, name, **{"kind": "webhook", "url": hook.url, "signing_key": KEY} | settings)


def change_channel(centre, name, /, **settings):
    return centre.admin.patch(f"/api/v1/channels/{name}", settings, "application/json").json()


def send_test(centre, name):
    return centre.admin.post(f"/api/v1/channels/{name}/test").json()


def notices(centre, **query):
    """Oldest first."""
    return centre.admin.get("/api/v1/notices", query).json()["notices"][::-1]


def happen(incident, kind=None, text="", by="", **changes):
    """What the correlator does."""
    now = timezone.now()
    changes |= {"state": kind, "closed": now} if kind in ("resolved", "merged") else {}
    changes |= {"acknowledged": now, "acknowledged_by": by} if kind == "acknowledged" else {}
    for name, value in changes.items():
        setattr(incident, name, value)
    incident.save()
    if kind:
        Event.objects.create(
            incident=incident, time=now, kind=kind, text=text, by=by, to_deliver=bool(incident.announced)
        )
    return incident


def incident(host="a", **fields):
    now = timezone.now()
    usual = {
        **{"scope": "host", "severity": "critical", "summary": f"{host} is down", "paths": 4},
        **{"hosts": [host], "sites": ["AMS"], "grids": ["loss"]},
        **{"since": now - timedelta(minutes=3), "opened": now, "announced": now},
        "worst": [{"grid": "loss", "source": "b", "dest": host, "state": "critical", "reason": "lost 600 of 600"}],
    }
    made = Incident(**usual | fields)
    return happen(made, "opened" if made.announced else None)


def deliver(centre=None, after_s=0):
    """The worker's task, in this thread and so in the test's transaction."""
    if after_s:
        centre.wait(after_s)
    outbox.fill(timezone.now())
    for channel_id in courier.due_channels(timezone.now()):
        courier.drain(channel_id)
