"""Mail by SMTP."""

import base64
import smtplib
import socket
from contextlib import closing, suppress
from email.header import Header
from email.mime.multipart import MIMEMultipart
from email.mime.text import MIMEText
from email.utils import formatdate
from uuid import UUID

from django.template.loader import render_to_string

from alerts.delivery.letter import Letter, Undelivered
from alerts.delivery.network import Deadline, tls_context
from alerts.delivery.spec import Email
from alerts.delivery.wording import one_line, word

_COLOURS = {"critical": "#d81f35", "warning": "#f6c445", "resolved": "#17785a"}


def _domain(spec: Email) -> str:
    return spec.sender.rpartition("@")[2]


def addressed(subtype: str, spec: Email, subject: str, uid: UUID) -> MIMEMultipart:
    # The older MIME classes, because EmailMessage decodes any =?utf-8?...?= that a name holds, line breaks and all.
    mail = MIMEMultipart(subtype)
    as_it_is = subject.isascii() and "=?" not in subject
    mail["Subject"] = Header(subject, "us-ascii" if as_it_is else "utf-8", header_name="Subject").encode()
    mail["From"] = f"Meshglass <{spec.sender}>"
    mail["To"] = ",\n ".join(spec.to)
    mail["Date"] = formatdate(usegmt=True)
    mail["Message-ID"] = f"<{uid}@{_domain(spec)}>"
    mail["Auto-Submitted"] = "auto-generated"  # RFC 3834: no out-of-office replies
    return mail


def as_sent(mail: MIMEMultipart) -> bytes:
    return mail.as_bytes(policy=mail.policy.clone(linesep="\r\n", max_line_length=None))


def compose(spec: Email, letter: Letter, channel: UUID) -> bytes:
    words, domain = word(letter), _domain(spec)
    mail = addressed("alternative", spec, words.title, letter.id)
    item, *others = letter.items
    if item.incident and not others:
        thread = [f"<incident-{item.incident.id}.{channel}@{domain}>"]
        thread += [f"<{item.follows}@{domain}>"] if item.follows else []
        mail["References"], mail["In-Reply-To"] = "\n ".join(thread), thread[-1]
        mail["X-Meshglass-Incident"] = str(item.incident.id)
    mail["X-Meshglass-State"] = words.tone
    page = render_to_string("notifications/mail.html", {"words": words, "colour": _COLOURS.get(words.tone, "#5f6875")})
    mail.attach(MIMEText(f"{words.title}\n\n{words.plain()}\n".replace("\n", "\r\n"), "plain", "utf-8"))
    mail.attach(MIMEText(page, "html", "utf-8"))
    return as_sent(mail)


class _Client(smtplib.SMTP):
    def __init__(self, spec: Email, deadline: Deadline) -> None:
        self._spec, self._deadline = spec, deadline
        # Left alone, smtplib looks up this machine's name, with no limit on the time.
        super().__init__(spec.smtp_host, spec.port, local_hostname=socket.gethostname())

    def _get_socket(self, host: str, port: int, timeout: float) -> socket.socket:
        made = self._deadline.connect((host, port))
        if self._spec.security == "tls":
            return tls_context(self._spec.ca_cert).wrap_socket(made, server_hostname=host)
        return made


def send(spec: Email, letter: Letter, channel: UUID) -> str:
    return submit(spec, compose(spec, letter, channel))


def submit(spec: Email, mail: bytes) -> str:
    """Says whom the server refused, if it took the mail for others."""
    with Deadline() as deadline:
        try:
            with closing(_Client(spec, deadline)) as client:
                _open(client, spec)
                refused = client.sendmail(spec.sender, spec.to, mail)
                with suppress(OSError):  # the mail is taken, whatever comes of this
                    client.quit()
        except smtplib.SMTPRecipientsRefused as error:
            permanent = all(code >= 500 for code, _ in error.recipients.values())
            raise Undelivered(_refusals(error.recipients, spec), permanent=permanent) from None
        except smtplib.SMTPAuthenticationError as error:
            reason = f"the server refused the login (SMTP {error.smtp_code})"
            raise Undelivered(reason, permanent=error.smtp_code >= 500) from None
        except smtplib.SMTPResponseException as error:
            deadline.check()
            reason = _reply(error.smtp_code, error.smtp_error, spec)
            raise Undelivered(reason, permanent=error.smtp_code >= 500) from None
    return f"but not to all: {_refusals(refused, spec)}" if refused else ""


def _open(client: _Client, spec: Email) -> None:
    client.ehlo_or_helo_if_needed()
    if spec.security == "starttls":
        if not client.has_extn("starttls"):
            raise Undelivered("the server does not offer STARTTLS, so nothing was sent", permanent=True)
        client.starttls(context=tls_context(spec.ca_cert))
        client.ehlo_or_helo_if_needed()
    if not spec.username:
        return
    if not {"PLAIN", "LOGIN", "CRAM-MD5"} & set(client.esmtp_features.get("auth", "").upper().split()):
        raise Undelivered("the server offers no login by password on this connection", permanent=True)
    if (spec.username + spec.password).isascii():
        client.login(spec.username, spec.password)
        return
    # smtplib takes only ASCII, though RFC 4616 allows UTF-8.
    code, text = client.docmd("AUTH PLAIN", base64.b64encode(f"\0{spec.username}\0{spec.password}".encode()).decode())
    if code != 235:
        raise smtplib.SMTPAuthenticationError(code, text)


def _reply(code: int, text: bytes | str, spec: Email) -> str:
    said = text.decode(errors="replace") if isinstance(text, bytes) else text
    return one_line(f"SMTP {code} {said.replace(spec.password, '***') if spec.password else said}", 200)


def _refusals(refused: dict[str, tuple[int, bytes]], spec: Email) -> str:
    return one_line("; ".join(f"{address}: {_reply(*reply, spec)}" for address, reply in refused.items()), 1000)
