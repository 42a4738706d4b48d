import random

import pytest
import yaml

from probes.errors import MeshglassError
from probes.mesh import document
from probes.mesh.edits import MeshFile, overwritten
from probes.mesh.reader import parse_mesh
from probes.mesh.rewrite import as_data, rewrite

TEXT = """\
# Zürich 𝕏 and beyond
x-core: &core [ams, lon, zrh]
x-often: &often {every: 30s, kind: latency}
Hosts:
    ams: 192.0.2.1      # rack 4
    # On loan
    lon:
        Address: 192.0.2.2
        label: 'London'   # as on the door
    zrh: [192.0.2.3, "2001:db8::3"]

tests:
    owamp: &first {<<: *often,   mesh: *core}
    again: *first
    path:
        kind: trace
        from: ams
        to:
        - LON   # first
        - zrh
        exclude: [[ams, zrh]]
grids:
    loss:
        test: owamp
        overrides:
          - from: lon
            warning: 0.01%
          - {host: [lon, zrh], critical: 5%}
dashboards:
    core: {title: Core, grids: [loss, path-route]}
    routes: path-route
"""


def edited(method, *arguments, text=TEXT, **options):
    file = MeshFile(text, parse_mesh(text).mesh)
    getattr(file, method)(*arguments, **options)
    new, warnings = file.written()
    assert warnings == []
    return new, parse_mesh(new).mesh


@pytest.mark.parametrize(
    ("name", "settings", "old", "new"),
    [
        ("ams", {"address": "192.0.2.9"}, "192.0.2.1 ", "192.0.2.9 "),
        ("ams", {"site": "AMS"}, "192.0.2.1 ", "{address: 192.0.2.1, site: AMS} "),
        ("lon", {"address": "192.0.2.9"}, "192.0.2.2", "192.0.2.9"),
        ("lon", {"label": None}, "        label: 'London'   # as on the door\n", ""),
        ("lon", {"agent": "false"}, "door\n", "door\n        agent: false\n"),
        ("zrh", {"address6": ""}, '[192.0.2.3, "2001:db8::3"]', "192.0.2.3"),
    ],
)
def test_an_edit_touches_nothing_else(name, settings, old, new):
    assert edited("change", "hosts", name, settings, new=False)[0] == TEXT.replace(old, new)


@pytest.mark.parametrize(
    "word", ["no", "1e3", "10:20", "a #b", "'\"", "*core", "&x", "<<", "null", "~", "a, b}", "- é", "010", "true"]
)
def test_users_text_stays_text_for_any_yaml_reader(word):
    text, mesh = edited("change", "hosts", word, {"address": "192.0.2.9", "label": word}, new=True)

    assert mesh.hosts[word].label == word
    assert word in yaml.safe_load(text)["Hosts"]


def test_changing_an_anchored_test_leaves_its_aliases_as_they_were():
    text, mesh = edited("change", "tests", "owamp", {"every": "10s"}, new=False)

    assert (mesh.tests["owamp"].every_s, mesh.tests["again"].every_s) == (10, 30)
    assert "{<<: *often,   mesh: *core, every: 10s}" in text


def test_an_inherited_setting_can_be_removed():
    assert edited("change", "tests", "owamp", {"every": None}, new=False)[1].tests["owamp"].every_s == 60


def test_a_removed_host_takes_along_only_what_cannot_stand_without_it():
    text, mesh = edited("remove", "hosts", "lon")

    assert "&core [ams, zrh]" in text and "mesh: *core" in text and "# rack 4" in text
    assert list(mesh.tests) == ["owamp", "again"]
    assert [one.hosts for one in mesh.grids["loss"].overrides] == [("zrh",)]
    assert {name: one.grids for name, one in mesh.dashboards.items()} == {"core": ("loss",)}


def test_setting_one_limit_of_an_automatic_grid_keeps_the_other_and_its_siblings():
    grids = edited("change", "grids", "again-delay", {"warning": "20ms"}, new=False)[1].grids

    assert (grids["again-delay"].limits.warning, grids["again-delay"].limits.critical) == (20, 400)
    assert "again-loss" in grids


def test_a_tests_last_grid_cannot_go():
    with pytest.raises(MeshglassError, match="only grid of test owamp"):
        edited("remove", "grids", "loss")


@pytest.mark.parametrize("tests", ["", "tests:\n", "tests: {}\n", "tests: ~"])
def test_the_first_test_gets_a_line_of_its_own(tests):
    hosts = "hosts: {a: 192.0.2.1, b: 192.0.2.2}\n"
    text, _ = edited("change", "tests", "t", {"kind": "rtt", "mesh": "all"}, new=True, text=hosts + tests)

    assert text.strip() == hosts + "tests:\n  t: {kind: rtt, mesh: all}"


def test_any_change_of_the_data_can_be_made_in_place():
    dice = random.Random(1)

    def shaken(data):
        if dice.random() < 0.05:
            return dice.choice(["no", ["x"], {"k": "v"}, [], {}])
        if isinstance(data, dict):
            added = {"new": "a: b"} if dice.random() < 0.2 else {}
            return {key: shaken(item) for key, item in data.items() if dice.random() > 0.15} | added
        if isinstance(data, list):
            return [shaken(item) for item in data if dice.random() > 0.2] + ["z"] * (dice.random() < 0.2)
        return data

    data = as_data(document.load(TEXT, "mesh"))
    for _ in range(200):
        wanted = {key: shaken(item) for key, item in data.items()}
        assert rewrite(TEXT, wanted) is not None, wanted


def test_only_edits_that_a_file_lacks_count_as_overwritten():
    later = TEXT.replace("'London'", "Londres") + "# Ask the night-shift\n"

    assert overwritten(TEXT, later, TEXT) == ["host lon", "comments"]
    assert overwritten(TEXT, later, later.replace("192.0.2.2", "192.0.2.9")) == []


def test_dashboards_regions_and_the_simulated_mark_are_read():
    mesh = parse_mesh(TEXT.replace("label: 'London'", "region: no") + "Simulated: Yes").mesh

    assert (mesh.hosts["lon"].region, mesh.simulated) == ("no", True)
    assert [(one.title, one.grids) for one in mesh.dashboards.values()] == [
        ("Core", ("loss", "path-route")),
        ("routes", ("path-route",)),
    ]


@pytest.mark.parametrize(("board", "error"), [("[los]", "Did you mean 'loss'"), ("{title: T}", "has no grids")])
def test_a_dashboard_needs_known_grids(board, error):
    with pytest.raises(MeshglassError, match=error):
        parse_mesh(f"{TEXT}    more: {board}")
