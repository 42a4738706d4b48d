"""Generated objects and their passive results. tests/stack/test_monitors.py has the real Nagios and Icinga."""

import os
import re
import select
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs
from xml.etree import ElementTree

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone
from hypothesis import given, strategies

from alerts.health.models import Push
from alerts.health.pushing import push_all
from alerts.monitoring import receivers, services
from alerts.monitoring.objects import object_name
from alerts.monitoring.passive import CheckResult, push
from alerts.monitoring.receivers import CommandFile
from tests.centre.conftest import MESH, clean_results, result
from tests.centre.test_checks import SITES
from tests.support import meshglass

EVERYTHING = "self,incidents,grid,site,host,pair"


def names(centre, **query):
    return [(one["host"], one["name"]) for one in centre.get("/api/v1/monitoring/objects", **query).json()["services"]]


@given(strategies.text(min_size=1, max_size=100))
def test_an_objects_name_is_one_safe_word_that_no_other_name_has(name):
    assert re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,59}", safe := object_name(name))
    assert object_name(f"{name};") != safe
    assert safe == name or object_name(safe) != safe


def test_names_are_stable(centre):
    centre.apply(SITES.replace("East", "East;1"))

    assert names(centre)[:3] == [("meshglass", "self"), ("meshglass", "incidents"), ("meshglass", "grid loss")]
    assert names(centre, checks="site")[1] == ("meshglass", "site East-1__0ad12e53479c80f3")
    assert names(centre, checks="pair,host,site", grid="speed", prefix="ps") == [
        ("ps", "site West grid speed"),
        ("ps-a", "paths grid speed"),
        ("ps-b", "paths grid speed"),
        ("ps-a", "speed to b"),
        ("ps-b", "speed to a"),
    ]


def test_each_result_is_what_polling_its_service_gives(centre):
    centre.apply(SITES.replace("East", "'E&a=s+t %41'"))
    centre.post(result(lost=30), *clean_results()[1:])
    choices = {"checks": EVERYTHING.removeprefix("self,"), "missing": "critical", "count-critical": "50%"}

    objects = centre.get("/api/v1/monitoring/objects", **choices).json()["services"]
    results = centre.get("/api/v1/monitoring/results", **choices).json()["results"]

    assert {one["state"] for one in results} == {0, 1, 2}
    assert [(one["host"], one["service"], one["output"]) for one in results] == [
        (one["host"], one["name"], centre.anyone.get(f"/nagios?{one['query']}").content.decode()) for one in objects
    ]


def test_the_results_of_all_pairs_take_three_queries(centre):
    centre.get("/api/v1/monitoring/results", checks="pair")
    with CaptureQueriesContext(connection) as captured:
        assert len(centre.get("/api/v1/monitoring/results", checks="pair").json()["results"]) > 12
    assert len(captured) == 3


@pytest.mark.parametrize("route", ["nagios.cfg", "icinga2.conf"])
def test_configuration_holds_no_address_and_no_raw_name(centre, route):
    centre.apply(MESH.replace("c: 192.0.2.3", r'"<i>|;$x$`y`!\\": 192.0.2.3'))

    text = centre.get(f"/api/v1/monitoring/{route}", checks=EVERYTHING).content.decode()

    assert "host=%3Ci%3E%7C%3B%24x%24%60y%60%21%5C" in text
    assert not re.search(r"192\.0\.2|address|[<>|;`\\]|\$x", text)


@pytest.mark.parametrize(
    ("query", "reason"),
    [
        ({"checks": "pairs"}, "Did you mean 'pair'?"),
        ({"checks": "pair"}, "and the limit is 10. Check by host or site"),
        ({"grid": "los"}, "Did you mean 'loss'?"),
        ({"prefix": "a b"}, "the prefix must be"),
        ({"url": "http://x/'$(id)"}, "url must be a URL"),
        ({"plugin": "/x\n"}, "plugin must be an absolute path"),
        ({"contact-group": "a;b"}, "contact-group must be a name"),
        ({"every": "0s"}, "from 1s to 1d"),
        ({"every": "nan"}, "every: 'nan'"),
        ({"missing": "ok"}, "no state for missing data"),
        ({"pasive": "true"}, "Did you mean 'passive'?"),
    ],
)
def test_a_bad_choice_is_refused(centre, monkeypatch, query, reason):
    monkeypatch.setattr(services, "MOST_SERVICES", 10)

    assert reason in centre.get("/api/v1/monitoring/nagios.cfg", **query).json()["error"]


@pytest.fixture
def pipe(tmp_path):
    os.mkfifo(tmp_path / "nagios.cmd")
    return tmp_path / "nagios.cmd"


def test_the_command_file_never_blocks_and_gets_only_whole_lines(pipe, monkeypatch):
    monkeypatch.setattr(receivers, "_TIMEOUT_S", 0.05)
    long = [CheckResult("h", f"s{n}", 2, "one\\n | a=1\n" + "ü" * 300 + f"\n{'é' * 99}" * 30) for n in range(100)]
    assert push(CommandFile(pipe), long, {}, 0, 100).error == "nothing reads it; is Nagios running?"

    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        outcome = push(CommandFile(pipe), long, sent := {}, 0, 100)
        lines = reader.read().decode().splitlines(keepends=True)

    assert outcome.error.startswith("nothing has been read")
    assert 0 < len(lines) == len(sent) < 100
    assert lines[0].startswith("[100] PROCESS_SERVICE_CHECK_RESULT;h;s0;2;one＼n | a=1\\nü")
    assert all(line.endswith("é" * 99 + "\n") and len(line.encode()) <= select.PIPE_BUF for line in lines)


def test_a_plain_file_is_not_taken_for_the_command_file(tmp_path):
    (tmp_path / "file").touch()

    assert "not a named pipe" in push(CommandFile(tmp_path / "file"), [CheckResult("h", "s", 0, "")], {}, 0, 1).error


def test_with_no_centre_and_no_memory_the_command_still_submits_unknown(pipe):
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        options = ["--command-file", pipe, "--state-file", pipe.with_name("names")]
        done = meshglass("nagios", "push", "--server", "http://127.0.0.1:1", *options)
        lines = reader.read().decode().splitlines()

    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert [line.split(";")[2:4] for line in lines] == [["self", "3"], ["incidents", "3"]]


@pytest.fixture
def nrdp():
    """A stand-in: Debian has no NRDP."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
            accepted = (form["token"], form["cmd"]) == (["secret"], ["submitcheck"])
            for one in ElementTree.fromstring(form["XMLDATA"][0]) if accepted else ():
                server.received.append((one.findtext("servicename"), one.findtext("state")))
            answer = "<result><status>{}</status><message>{}</message></result>"
            answer = answer.format(*(0, "OK") if accepted else (-1, "BAD TOKEN"))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(f'<?xml version="1.0"?>\n{answer}'.encode() if self.path == "/nrdp/" else b"<p>Welcome")

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received = []
        server.settings = {
            "MESHGLASS_NRDP_URL": f"http://127.0.0.1:{server.server_port}/nrdp/",
            "MESHGLASS_NRDP_TOKEN": "secret",
            "MESHGLASS_PASSIVE_CHECKS": "checks=grid&grid=loss&grid=delay",
        }
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_the_centre_pushes_on_change_and_at_the_interval(centre, nrdp):
    def pushed(after_s):
        centre.wait(after_s)
        nrdp.received.clear()
        push_all(timezone.now(), nrdp.settings)
        return nrdp.received

    centre.post(*clean_results())
    assert pushed(0) == [("grid loss", "0"), ("grid delay", "0")]
    assert pushed(10) == []
    centre.post(result(lost=300), result(lost=300, ago_s=1))
    assert pushed(10) == [("grid loss", "2")]
    assert pushed(40) == [("grid delay", "0")]

    Push.objects.update(claimed_until=timezone.now().replace(minute=2))  # by a worker that then died
    assert pushed(50) == []
    assert len(pushed(20)) == 2


@pytest.mark.parametrize(
    ("name", "change", "reason"),
    [
        ("NRDP_TOKEN", lambda _: "wrong", "it answered BAD TOKEN"),
        ("NRDP_TOKEN", lambda _: "", "MESHGLASS_NRDP_TOKEN is not set"),
        ("NRDP_URL", lambda url: url.removesuffix("nrdp/"), "not as NRDP does"),
        ("NRDP_URL", lambda _: "http://127.0.0.1:1/nrdp/", "Connection refused"),
        ("NRDP_URL", lambda url: f"{url}?token=secret", "with no login or query"),
        ("PASSIVE_CHECKS", lambda _: "grid=los", "MESHGLASS_PASSIVE_CHECKS: unknown grid 'los'"),
        ("PASSIVE_EVERY", lambda _: "60", "MESHGLASS_PASSIVE_EVERY: '60' needs a unit"),
    ],
)
def test_a_failing_push_shows_in_the_self_check_and_is_tried_again(centre, nrdp, name, change, reason):
    def health():
        return centre.get("/api/v1/health").json()["parts"]["passive"]

    name = f"MESHGLASS_{name}"
    push_all(timezone.now(), nrdp.settings | {name: change(nrdp.settings.get(name))})
    assert (health()["state"], reason in health()["text"], "secret" in health()["text"]) == ("warning", True, False)

    nrdp.received.clear()
    push_all(timezone.now(), nrdp.settings)
    assert (health()["state"], len(nrdp.received)) == ("ok", 2)


def test_no_icinga_host_shares_a_name_with_the_template(centre):
    centre.apply(MESH.replace("c: 192.0.2.3", "host: 192.0.2.3"))

    text = centre.get("/api/v1/monitoring/icinga2.conf", checks="host").content.decode()
    names = re.findall(r'(?:object|template) Host "(.*)"', text)

    assert "meshglass-host" in names and len(names) == len(set(names))
