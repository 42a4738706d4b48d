"""A generated centre with rows in every table, and an agent that has lost touch with it."""

import json
import sqlite3
from base64 import b64encode
from contextlib import closing
from datetime import timedelta

import msgspec
import time_machine
from django.conf import settings
from django.contrib.auth.models import Group, Permission
from django.utils import timezone

from alerts.delivery import outbox
from alerts.delivery.models import Attempt, Notice
from alerts.findings.models import ConfirmingTest
from alerts.grids import state
from alerts.health.disk import note_sizes
from alerts.health.models import Push
from alerts.health.pulse import note_heartbeat
from alerts.imports.models import Import
from alerts.incidents.correlate import correlate
from dashboard.accounts.tokens import issue_api_token
from dashboard.compat.archivers.models import Bookmark
from dashboard.compat.esmond.models import PartRun, Registration
from dashboard.compat.maddash.models import Event
from meshglass.backup.dump import dump
from probes.agent.messages import Plan
from probes.agent.spool import Spool
from probes.captures.parcel import pack
from probes.captures.pcap import Pcap
from probes.centre import booking
from probes.mesh.foreign.translate import File, Files
from probes.models import Host, HostEvent, MeshRevision
from probes.results import Result
from probes.storage import retention, rollups
from tests.centre import archiver, test_routers
from tests.centre.conftest import START, Centre, result
from tests.centre.people import PASSWORD, Browser, as_admin, person, scoped_token
from tests.centre.receivers import KEY, happen, incident
from tests.centre.test_esmond import Archiver
from tests.centre.test_findings import BULK, TESTS, Live
from tests.packets import one_loss
from tests.pure.test_directory import published

_LOOKUP = "  names: {kind: dns, from: [host1], to: [host2], query: example.net, every: 1h}\n"
_ROUTERS = "routers:\n  west: {address: 198.51.100.250, agent: host1, flows: {inside: 192.0.2.0/30}}\n"
_READ_BACK = """mesh mesh/revisions hosts users tokens audit channels notices maintenance names unmatched calendar
    directory/hosts directory/sources directory/publishing interfaces interfaces/1 flows/west
    report-schedules
    incidents?state=all incidents/1 findings?state=all findings/1/tests grids experiments captures"""


def _write(centre, method, path, **body):
    answer = as_admin(centre, method, path, **body)
    assert answer.status_code < 300, (path, answer.text)
    return answer.json()


def _measure(centre):
    """A lossy link, found and made an incident. Gives the mesh file."""
    live = Live(centre, hosts=4, tests=TESTS + BULK)
    live.plant("link-loss", 2, size=0.02)
    assert live.until(15)
    text = centre.admin.get("/api/v1/mesh").json()["text"] + _LOOKUP + _ROUTERS
    centre.wait(1)
    centre.apply(text)
    files = msgspec.json.encode(Files([File("mesh.yaml", text)]))
    Import.objects.create(files=files, text=text, revision=MeshRevision.objects.latest("id").id)
    _write(centre, "POST", "channels", name="noc", kind="webhook", url="http://127.0.0.1:1/", signing_key=KEY)
    for _ in range(12):
        centre.wait(10)
        answer = centre.post(result("host1", "host2", lost=60, command=["generated"], output="generated"))
        assert answer["stored"] == 1, answer
        state.sweep(timezone.now())
        correlate(timezone.now())
    for hop in ("198.51.100.1", "198.51.100.5", "198.51.100.5", "198.51.100.5"):
        centre.wait(1)
        assert centre.post(result("host1", "host2", test="path", hops=[[hop]], reached=False))["stored"]
    assert centre.post(result("host1", "host2", test="names", status="ok", answer="NOERROR", time_ms=20))["stored"]
    assert centre.post(result("host2", "host1", error="cannot reach OWAMP: connection refused"))["stored"]
    rollups.roll_up()
    centre.wait(1)
    assert (
        centre.post(result("host1", "host3"), result("host1", "host2", test="path", hops=[[hop]], reached=False))[
            "stored"
        ]
        == 2
    )
    return text


def _leave_work_under_way(centre, now):
    dead = incident("host0")
    outbox.fill(now)
    Attempt.objects.create(notice=Notice.objects.first(), time=now, outcome="failed", detail="connection refused")
    happen(dead, "acknowledged", by="operator")
    booking.tick(now, lambda host, order: None)
    _write(centre, "POST", "findings/1/tests")
    assert ConfirmingTest.objects.filter(status="waiting").exists()
    note_heartbeat("generated:1", now, now)
    note_sizes(now)
    retention.pause_retention("an import", now + timedelta(hours=1))
    Bookmark.objects.create(job="an import", part="history.jsonl", position=1000, moved=now)
    Push.objects.create(receiver="NRDP", tried=now)


def _experiment_and_capture(centre):
    _write(centre, "POST", "experiments", paths=["host1 -> host2"], vary={"streams": [1, 2]}, repeats=2)
    run = _write(centre, "POST", "runs", test="bulk", source="host1", dest="host2", settings={"capture": True})
    captured = b64encode(pack(Pcap(one_loss()), 0)[0].encode()).decode()
    assert centre.post(result("host1", "host2", test=None, run=run["id"], throughput_bps=1e6, capture=captured))[
        "stored"
    ]


def _annotate(centre, now):
    _write(centre, "POST", "maintenance", reason="fibre work", hosts=["host0"], duration="2h")
    _write(centre, "POST", "pairs/host1/host2/notes", text='Zürich \\N \\. "quoted"')
    _write(centre, "PUT", "names", names=[{"address": "198.51.100.1", "name": "core 1"}])
    archiver.send(centre, archiver.body(source="203.0.113.201", dest="203.0.113.202"))
    _write(centre, "PUT", "directory/publishing", enabled=True, hosts=["host1"], contact="noc@example.net")
    far = {"name": "far", "ipv4": "198.51.100.200", "location": [10, 20], "services": [{"kind": "owamp"}]}
    assert centre.admin.put("/api/v1/directory/sources/Far", published(far, simulated=True)).status_code == 200
    esmond = Archiver(scoped_token(centre, "ingest"))
    registration = Registration.objects.get(key=esmond.register())
    part = {"time": int(now.timestamp()), "values": b'{"packet-count-sent": 600}', "changed": now, "due": now}
    PartRun.objects.create(registration=registration, is_stored=False, **part)
    Event.objects.create(id=100, name="upgrade", description="a\tb\nc", start=0, filters="{}", windows=[])
    HostEvent.objects.create(host=Host.objects.get(name="host1"), time=now, fact="kernel", old="6.1", new="6.12")
    Group.objects.create(name="unused").permissions.add(Permission.objects.first())
    Browser().log_in("operator", "a wrong password")


def _routers(centre):
    flows = test_routers.period(("192.0.2.1", "203.0.113.9", 700, 3))
    readings = [test_routers.poll(test_routers.port(address="198.51.100.250/30")), flows]
    assert centre.admin.post("/api/v1/readings", readings, "application/json").json()["stored"] == 2


def _mail_a_report(centre):
    """Nothing listens there, so its mailing waits."""
    server = {"smtp_host": "127.0.0.1", "smtp_port": 1, "security": "none", "sender": "meshglass@example.net"}
    _write(centre, "POST", "channels", name="mail", kind="email", enabled=False, to=["noc@example.net"], **server)
    _write(centre, "POST", "report-schedules", name="sla", report="availability", channel="mail")
    assert _write(centre, "POST", "report-schedules/sla/send")["status"] == "waiting"


def _write_agent(folder, plan):
    (folder / "plan.json").write_bytes(msgspec.json.encode(msgspec.convert(plan | {"broker": None}, Plan)))
    unsent = [result("host1", "host2", ago_s=0.5 + number, lost=number, kind="latency") for number in range(5)]
    unsent += [result("host1", "host2", test="bulk", kind="throughput", throughput_bps=9e8)]
    unsent += [result("host1", "host3", test="path", kind="trace", hops=[["198.51.100.1"], []], reached=False)]
    unsent += [result("host1", "host0", kind="latency", error="cannot reach OWAMP: connection refused")]
    spool = Spool(folder / "live.sqlite3")
    spool.add(msgspec.convert([unsent[0] | {"test": "gone"}, *unsent], list[Result]))
    spool.settle([1], {1: "there is no test named gone"})
    with closing(sqlite3.connect(folder / "live.sqlite3")) as live:
        live.execute("VACUUM INTO ?", [str(folder / "spool.sqlite3")])
    for file in folder.glob("live.*"):
        file.unlink()
    return unsent


def write_version(folder):
    with time_machine.travel(START, tick=False) as clock:
        centre = Centre(clock)
        (folder / "mesh.yaml").write_text(_measure(centre))
        now = timezone.now()
        tokens = {
            name: _write(centre, "POST", f"hosts/{name}/token")["token"]
            for name in ("host1", "host2", "host3", "host0")
        }
        plans = centre.join(*map(centre.holder_of, tokens.values()))
        login = person(centre, "operator").cookies[settings.SESSION_COOKIE_NAME].value
        wall = scoped_token(centre, "read")
        _annotate(centre, now)
        _routers(centre)
        _leave_work_under_way(centre, now)
        _experiment_and_capture(centre)
        _mail_a_report(centre)
        centre.admin = centre.holder_of(admin := issue_api_token("admin", "admin"))

        grids = [f"grids/{grid['name']}" for grid in centre.get("/api/v1/grids").json()["grids"]]
        results = [
            f"results?test={test}&source=host1&dest=host2&limit=20" for test in ("owamp", "path", "bulk", "names")
        ]
        answers = {path: centre.admin.get(f"/api/v1/{path}") for path in (*_READ_BACK.split(), *grids, *results)}
        assert not [path for path, answer in answers.items() if answer.status_code != 200]
        manifest = dump(folder / "backup.zip", {"admin.token": admin, "secrets/key": settings.SECRET_KEY}, lambda *_: 0)
        empty = [name for name, table in manifest.tables.items() if not table.rows]
        assert not empty, f"add rows to {__file__} for {empty}"

        facts = {
            "about": "Generated by tests/formats/make.py. Nothing was measured, and its secrets open nothing.",
            "time": now.isoformat(),
            "migrations": dict(manifest.migrations),
            "tokens": {"admin": admin, "wall": wall, "agent": tokens["host1"]},
            "login": {"name": "operator", "password": PASSWORD, "cookie": login},
            "unsent": _write_agent(folder, plans[0]),
            "answers": {path: answer.json() for path, answer in answers.items()},
        }
        (folder / "expected.json").write_text(json.dumps(facts) + "\n")
