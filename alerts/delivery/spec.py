"""A channel's settings, checked once as they come in. No error here may repeat a secret."""

import base64
import re
import ssl
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta, Struct

from probes.addresses import is_loopback
from probes.errors import MeshglassError
from probes.text import unknown
from probes.units import UnitError, parse_seconds

SECRETS = ("password", "url", "signing_key", "bearer_token")
OWN_LABELS = ("alertname", "incident", "severity", "scope", "host", "site", "grid")

Text = Annotated[str, Meta(max_length=320)]
Secret = Annotated[str, Meta(max_length=4000)]
Names = Annotated[list[Text], Meta(max_length=500)]
Pem = Annotated[str, Meta(max_length=50_000)]
PerHour = Annotated[int, Meta(ge=1, le=36_000)]

_ADDRESS = re.compile(r"(?!.*=\?)[\w!#$%&'*+/=?^`{|}~.-]+@[a-z0-9]([a-z0-9.-]*[a-z0-9])?", re.ASCII | re.IGNORECASE)


class _Channel(Struct, frozen=True, kw_only=True, tag_field="kind"):
    name: Text
    enabled: bool = True
    severities: list[Literal["unknown", "warning", "critical"]] = msgspec.field(
        default_factory=lambda: ["unknown", "warning", "critical"]
    )
    grids: Names = []
    sites: Names = []

    def __repr__(self) -> str:
        return f"<channel {self.name}>"


class _Messages(_Channel, frozen=True, kw_only=True):
    remind_every: Text = ""
    recoveries: bool = True
    acknowledgements: bool = False
    max_per_hour: PerHour = 60


class Email(_Messages, frozen=True, kw_only=True, tag="email"):
    smtp_host: Text
    smtp_port: Annotated[int, Meta(ge=1, le=65535)] | None = None
    security: Literal["none", "starttls", "tls"] = "starttls"
    username: Text = ""
    password: Secret = ""
    sender: Text
    to: Annotated[list[Text], Meta(min_length=1, max_length=50)]
    ca_cert: Pem = ""

    @property
    def port(self) -> int:
        return self.smtp_port or {"none": 25, "starttls": 587, "tls": 465}[self.security]


class Webhook(_Messages, frozen=True, kw_only=True, tag="webhook"):
    url: Secret
    signing_key: Secret
    bearer_token: Secret = ""
    ca_cert: Pem = ""
    acknowledgements: bool = True
    max_per_hour: PerHour = 600

    @property
    def key(self) -> bytes:
        if not self.signing_key.startswith("whsec_"):
            return self.signing_key.encode()
        encoded = self.signing_key.removeprefix("whsec_")
        return base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)


class Alertmanager(_Channel, frozen=True, kw_only=True, tag="alertmanager"):
    url: Secret
    bearer_token: Secret = ""
    ca_cert: Pem = ""
    labels: Annotated[dict[Text, Text], Meta(max_length=20)] = {}


class Apprise(_Messages, frozen=True, kw_only=True, tag="apprise"):
    url: Secret


Spec = Email | Webhook | Alertmanager | Apprise
KINDS: dict[str, type[Spec]] = {"email": Email, "webhook": Webhook, "alertmanager": Alertmanager, "apprise": Apprise}


def read_spec(fields: dict[str, Any]) -> Spec:
    """A null stands for the default."""
    fields = {name: value for name, value in fields.items() if value is not None}
    kind = fields.get("kind")
    if not isinstance(kind, str) or kind not in KINDS:
        raise MeshglassError(f"kind must be one of {', '.join(KINDS)}")
    known = ("kind", *KINDS[kind].__struct_fields__)
    if odd := [name for name in fields if name not in known]:
        raise MeshglassError(unknown(f"{kind} setting", odd[0], known))
    try:
        spec = msgspec.convert(fields, KINDS[kind])
    except msgspec.ValidationError as error:
        raise MeshglassError(f"the channel's settings are wrong: {error}") from None
    _check(spec)
    return spec


def reminder_s(spec: Spec) -> float | None:
    return None if isinstance(spec, Alertmanager) or not spec.remind_every else parse_seconds(spec.remind_every)


def origin(url: str) -> str:
    """The part of a URL that holds no token."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


def _check(spec: Spec) -> None:
    for name, value in msgspec.structs.asdict(spec).items():
        if isinstance(value, str) and name != "ca_cert" and not value.isprintable():
            raise MeshglassError(f"{name} holds a line break or another character that cannot be printed")
    if not re.fullmatch(r"\w[\w.-]{0,63}", spec.name):
        raise MeshglassError("a channel's name is 1 to 64 letters, digits, '.', '_' or '-', such as noc-mail")
    if not spec.severities:
        raise MeshglassError("choose at least one severity, or switch the channel off")
    try:
        every_s = reminder_s(spec)
    except UnitError as error:
        raise MeshglassError(f"remind_every: {error}") from None
    if every_s is not None and not 60 <= every_s <= 30 * 86400:
        raise MeshglassError("remind_every must be from 1m to 30d; leave it empty for no reminders")
    if not isinstance(spec, Apprise) and spec.ca_cert:
        _check_certificate(spec.ca_cert)
    if isinstance(spec, Email):
        _check_email(spec)
    if isinstance(spec, Webhook | Alertmanager):
        _check_url(spec.url)
        if not spec.bearer_token.isascii():
            raise MeshglassError("bearer_token must be ASCII")
    if isinstance(spec, Webhook):
        _check_key(spec)
    if isinstance(spec, Alertmanager):
        _check_labels(spec.labels)


def _is_host(host: str) -> bool:
    try:
        return bool(re.fullmatch(rb"[\w.-]+|[0-9a-fA-F.]*(:[0-9a-fA-F.]*){2,7}", host.encode("idna")))
    except UnicodeError:
        return False


def check_addresses(addresses: list[str]) -> None:
    for address in addresses:
        if not _ADDRESS.fullmatch(address):
            raise MeshglassError(f"{address!r} is not a plain ASCII mail address, such as noc@example.net")


def _check_email(spec: Email) -> None:
    if not _is_host(spec.smtp_host):
        raise MeshglassError("smtp_host must be a name or an address with no port, such as smtp.example.net")
    check_addresses([spec.sender, *spec.to])
    if bool(spec.username) != bool(spec.password):
        raise MeshglassError("give both username and password, or neither")
    if spec.password and spec.security == "none" and not is_loopback(spec.smtp_host):
        raise MeshglassError("the password would cross the network unencrypted; set security to starttls or tls")


def _check_url(url: str) -> None:
    try:
        parts = urlsplit(url)
        sound = parts.scheme in ("http", "https") and _is_host(parts.hostname or "") and parts.port != 0
    except ValueError:
        sound = False
    if not sound or not re.fullmatch(r"[!-~]+", url):
        raise MeshglassError("url must be like https://alerts.example.net/path, in ASCII and with no spaces")


def _check_key(spec: Webhook) -> None:
    try:
        key = spec.key
    except ValueError:
        raise MeshglassError("what follows whsec_ in signing_key must be base64") from None
    if len(key) < 16:
        raise MeshglassError(
            'signing_key needs at least 16 bytes; make one with: echo "whsec_$(openssl rand -base64 32)"'
        )


def _check_certificate(pem: str) -> None:
    if "PRIVATE KEY" in pem:
        raise MeshglassError("ca_cert holds a private key; give the certificate alone")
    try:
        if "\0" in pem:
            raise ValueError
        ssl.create_default_context(cadata=pem)
    except (ssl.SSLError, ValueError, TypeError):
        raise MeshglassError("ca_cert must hold certificates in PEM form") from None


def _check_labels(labels: dict[str, str]) -> None:
    for name, value in labels.items():
        if not re.fullmatch(r"[a-zA-Z]\w*", name, re.ASCII):
            raise MeshglassError(f"{name!r} cannot name a label; use letters, digits and '_'")
        if name in OWN_LABELS:
            raise MeshglassError(f"Meshglass sets the label {name} itself")
        if not value or not value.isprintable():
            raise MeshglassError(f"the label {name} needs a value of one line")
