"""Small MaDDash files, as data."""

import json

from probes.mesh.foreign.translate import File, Files, translate

A, B, C = "a.example.net", "b.example.net", "c.example.net"
ENDS = "-u %maUrl -s %row -d %col"
BACK = "-u %maUrl -s %col -d %row"


def check(command, name="Check", **settings):
    if isinstance(command, str):
        command = f"/usr/lib64/nagios/plugins/{command}"
    params = {"maUrl": {"default": "https://%row/esmond/perfsonar/archive"}, "command": command}
    return {"name": name, "type": "net.es.maddash.checks.PSNagiosCheck", "params": params, **settings}


def maddash_yaml(*checks, grid=None, **sections):
    """One grid, G, of these checks."""
    keyed = {f"c{number}": one if isinstance(one, dict) else check(one) for number, one in enumerate(checks)}
    shape = {"name": "G", "rows": "all", "columns": "all", "checks": list(keyed), "excludeSelf": 1}
    return {"groups": {"all": [A, B, C]}, "checks": keyed, "grids": [shape | (grid or {})], **sections}


def template(**tasks):
    """Each task is a test type, with any other keys of the task."""
    ends = {"source": "{% address[0] %}", "dest": "{% address[1] %}"}
    names = [{"name": name} for name in "abc"]
    return {
        "_meta": {"display-name": "Campus"},
        "addresses": {"a": {"address": A}, "b": {"address": B}, "c": {"address": C}},
        "groups": {
            "mesh": {"type": "mesh", "addresses": names},
            "star": {"type": "disjoint", "a-addresses": names[:1], "b-addresses": names[1:]},
        },
        "tests": {kind: {"type": kind, "spec": ends} for kind in ("latencybg", "throughput", "trace", "rtt")},
        "schedules": {"hourly": {"repeat": "PT1H"}},
        "tasks": {
            name: {"group": "mesh"} | ({} if task["test"] == "latencybg" else {"schedule": "hourly"}) | task
            for name, task in tasks.items()
        },
    }


def translated(*files):
    return translate(Files([File(f"file{number}", json.dumps(data)) for number, data in enumerate(files)]))
