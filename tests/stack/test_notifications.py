"""Channels as people manage them, in a browser and on the command line, with a real worker delivering."""

import sys

import pytest

from benchmarks.running import running
from tests.centre.receivers import KEY, Hook, smtp_server
from tests.support import ROOT, browser_page, eventually, meshglass, run

pytestmark = pytest.mark.stack

BRIEF_INCIDENT = """
from tests.centre.receivers import incident, happen
from django.db import transaction
with transaction.atomic():
    happen(incident(), "resolved")
"""


def test_channels_are_added_tested_and_served(tmp_path):
    mesh = "hosts: {a: {address: 127.0.0.1, agent: false}}\ntests: {}\n"
    (tmp_path / "key").write_bytes(f"\ufeff{KEY}\r\n".encode())
    with running(tmp_path / "data", mesh) as stack, smtp_server() as box, Hook() as hook, browser_page() as page:

        def command(*argv, **options):
            return meshglass(*argv, "--data", stack.data.path, **options)

        command("channel", "add", "hook", "webhook", "--url", hook.url, "--signing-key-file", tmp_path / "key")
        hook.answers = [404]
        refused = command("channel", "test", "hook")
        assert (refused.returncode, refused.stderr.splitlines()[-1]) == (
            1,
            "error: the test was not sent: HTTP 404 Not Found",
        )

        page.set_extra_http_headers({"Authorization": f"Bearer {stack.token}"})
        page.goto(f"{stack.url}/notifications?add=email")
        for name, value in (box.settings | {"name": "mail", "to": "noc@example.net, night-shift@example.net"}).items():
            if name not in ("kind", "security"):
                page.fill(f"#channel [name={name}]", str(value))
        page.select_option("[name=security]", "none")
        page.click("text=Add channel")
        page.click("[data-test=mail] button")
        page.wait_for_selector("text=The test to mail was sent.")
        assert box.envelopes[0].rcpt_tos == ["noc@example.net", "night-shift@example.net"]

        environment = stack.data.environment() | {"DJANGO_SETTINGS_MODULE": "meshglass.settings"}
        assert (
            run(sys.executable, "manage.py", "shell", "-c", BRIEF_INCIDENT, env=environment, cwd=ROOT).returncode == 0
        )
        eventually(lambda: (box.subjects[1:], len(hook.posts)), (["[RESOLVED, was critical] a is down"], 2))
        assert "hook  resolved: a is down" in command("channel", "log", "hook").stdout
