"""A report as a mail: text, HTML, and every row as a CSV file."""

from email.mime.multipart import MIMEMultipart
from email.mime.text import MIMEText
from urllib.parse import urlencode
from uuid import UUID

from django.conf import settings
from django.template.loader import render_to_string

from alerts.delivery import mail
from alerts.delivery.letter import link
from alerts.delivery.spec import Email
from dashboard.reports.report import SIMULATED, Report
from probes.text import one_line

_MOST_ATTACHED_BYTES = 7_000_000  # many servers refuse 10 MB, and base64 adds a third


def compose(report: Report, mesh_name: str, spec: Email, uid: UUID) -> bytes:
    subject = one_line(f"[{mesh_name}] {'Simulated: ' * report.simulated}{report.title}, {report.period}")
    page = (
        link(f"/reports/{report.question.report}?{urlencode(report.question.options)}") if settings.PUBLIC_URL else ""
    )
    rows = report.as_csv()
    fits = len(rows.encode()) <= _MOST_ATTACHED_BYTES
    closing = "Every row is in the attached CSV file." if fits else "The CSV file is too large to attach."
    context = {"report": report, "page": page, "root": settings.PUBLIC_URL, "closing": closing, "simulated": SIMULATED}
    text = f"{report.as_text()}\n{closing}\n" + f"The report, with any graph: {page}\n" * bool(page)
    body = MIMEMultipart("alternative")
    body.attach(MIMEText(text.replace("\n", "\r\n"), "plain", "utf-8"))
    body.attach(MIMEText(render_to_string("reports/mail.html", context), "html", "utf-8"))
    whole = mail.addressed("mixed", spec, subject, uid)
    whole.attach(body)
    if fits:
        attachment = MIMEText(rows, "csv", "utf-8")
        attachment.add_header("Content-Disposition", "attachment", filename=report.file_name)
        whole.attach(attachment)
    return mail.as_sent(whole)
