"""The check of routers' interfaces: all, one router's, or one."""

from collections import Counter
from datetime import datetime

from alerts.grids.cells import NotFound
from alerts.monitoring.perfdata import perfdata, plugin_output
from alerts.monitoring.question import Answer, Question, Word, badness
from alerts.routers.status import InterfaceStatus, current_interfaces, find_router, last_polls, router_status, statuses
from probes.mesh.model import Mesh
from probes.mesh.routers import MEASURES
from probes.text import plural, unknown
from probes.units import plain

_MOST_LISTED = 20
_WORDS: dict[str, Word] = {"ok": "OK", "warning": "WARNING", "critical": "CRITICAL"}


def check_interfaces(mesh: Mesh, question: Question, now: datetime) -> Answer:
    chosen = mesh.routers.values() if question.router is None else [find_router(mesh, question.router)]
    if not (routers := [router for router in chosen if router.snmp]):
        raise NotFound(f"the mesh polls no counters of {question.router or 'any router'}")
    every = last_polls()
    polls = {router.name: every[router.name] for router in routers if router.name in every}
    unheard = {x.name: x.reason for x in (router_status(x, polls.get(x.name), now) for x in routers) if x.state != "ok"}
    interfaces = [one for one in current_interfaces(mesh, polls) if one.router not in unheard]
    if question.interface is not None and not unheard:
        names = [one.name for one in interfaces]
        if not (interfaces := [one for one in interfaces if one.name == question.interface]):
            raise NotFound(unknown("interface", question.interface, names))
    found = statuses([one for one in interfaces if one.was_up or question.interface], mesh, polls, now)
    lines = [(_WORDS.get(x.state, question.missing), f"{x.router} {x.name}: {x.reason}") for x in found]
    lines += [(question.missing, f"{name}: {reason}") for name, reason in unheard.items()]
    lines = sorted(lines, key=lambda line: -badness(line[0])) or [(question.missing, "no interface is up")]
    word, bad = lines[0][0], [f"{word} {text}" for word, text in lines if word != "OK"]
    if question.interface is not None:
        summary, items, bad = lines[0][1], _figures(found[0]) if found else [], []
    else:
        counts = Counter[str](one.state for one in found)
        summary = f"{counts['ok']} of {plural(len(found), 'interface')} OK" + f"; {lines[0][1]}" * bool(bad)
        items = [perfdata(state, counts[state], minimum=0) for state in _WORDS]
    return Answer(word, plugin_output(word, summary, items, bad[:_MOST_LISTED])).marked(mesh.simulated)


def _figures(status: InterfaceStatus) -> list[str]:
    items = []
    for way, load in (("in", status.inward), ("out", status.outward)):
        for measure in MEASURES:
            limits = status.limits[measure]
            warning, critical = (None if x is None else plain(x) for x in (limits.warning, limits.critical))
            items.append(perfdata(f"{way}_{measure}", getattr(load, measure, None), "%", warning, critical, 0))
    return items
