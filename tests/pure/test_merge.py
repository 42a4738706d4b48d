"""Edits to an imported mesh, and then a new version of its template."""

from dashboard.views.setup_forms import fields_for
from probes.mesh.edits import MeshFile
from probes.mesh.merge import merged
from probes.mesh.reader import parse_mesh
from tests.maddash_files import template, translated

TESTS = {"loss": "latencybg", "ping": "rtt", "old": "trace", "new": "throughput"}


def version(names="abc", tasks=("loss", "ping"), left_out=()):
    data = template(**{name: {"test": TESTS[name]} for name in tasks})
    data["addresses"] = {name: {"address": f"{name}.example.net"} for name in names}
    excludes = [{"local-address": {"name": one}, "target-addresses": [{"name": other}]} for one, other in left_out]
    data["groups"] = {"mesh": {"type": "mesh", "addresses": [{"name": name} for name in names], "excludes": excludes}}
    return translated(data).text


def file_of(text):
    return MeshFile(text, parse_mesh(text).mesh)


def after(base, new, section, name, settings=None):
    file = file_of(base)
    file.change(section, name, settings, new=False) if settings else file.remove(section, name)
    return parse_mesh(merged(base, file.written()[0], new)).mesh


def pairs(mesh):
    return " ".join(sorted(map("".join, mesh.tests["loss"].pairs())))


def test_a_new_host_joins_a_test_that_a_host_was_taken_out_of():
    assert pairs(after(version("abc"), version("abcd"), "hosts", "c")) == "ab ad ba bd da db"
    assert pairs(after(version("abcd"), version("abc"), "tests", "loss", {"mesh": list("abd")})) == "ab ba"


def test_an_edited_dashboard_gains_and_loses_the_templates_grids():
    base = version(tasks=("loss", "ping", "old"))
    mesh = after(
        base, version(tasks=("loss", "ping", "new")), "dashboards", "campus", {"grids": ["old-paths", "ping-loss"]}
    )

    assert list(mesh.dashboards["campus"].grids) == ["ping-loss", "new-throughput"]
    assert mesh.maddash.dashboards["Campus"][-1] == "Campus - Campus - new - Throughput"
    assert not after(base, version(), "dashboards", "campus", {"grids": ["old-paths"]}).dashboards


def test_a_pair_that_was_left_out_stays_out_and_holds_nothing_up():
    def without_ac(base, new, others=""):
        return pairs(after(base, new, "tests", "loss", {"exclude": f"[[a, c], {others}]"}))

    assert without_ac(version(left_out=["ab"]), version(), "[a, b]") == "ab ba bc ca cb"
    assert without_ac(version(), version(left_out=["ba"])) == "ab bc ca cb"
    assert without_ac(version(), version("ab")) == "ab ba"
    sparse = version("abcd", left_out=["ab", "ad", "bc", "bd", "ca", "cb", "da", "db", "dc"])
    assert "pairs:" in sparse
    assert without_ac(version("abcd"), sparse) == "ba cd"


def test_saving_the_forms_of_an_imported_mesh_loses_nothing():
    settings = {"grids": {name: {"check": {"type": f"ps-nagios-{name}"}} for name in ("loss", "owdelay")}}
    data = template(loss={"test": "latencybg", "reference": {"display-task-name": "Loss"}})
    text = translated(data, settings).text.replace("agent: perfsonar", "agent: perfsonar, aliases: [192.0.2.9]", 1)
    text = text.replace("mesh: [a, b, c]", "pairs: [[a, b], [b, c]]")
    file = file_of(text)
    for section in ("hosts", "tests", "grids", "dashboards"):
        for name in file.names(section):
            filled = {one.name: one.value for one in fields_for(file, section, name) if one.value}
            file.change(section, name, {key: value for key, value in filled.items() if key != "shape"}, new=False)

    assert parse_mesh(file.written()[0]).mesh == file.mesh
    assert {one.name: one.value for one in fields_for(file, "grids", "loss-delay")}["statistic"] == "min"
