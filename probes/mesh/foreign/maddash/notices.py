"""A maddash.yaml's notifications, as the settings of mail channels. No warning here may repeat a password."""

import re
from collections.abc import Callable, Collection
from email.utils import parseaddr

from probes.addresses import is_loopback
from probes.mesh.foreign.maddash.boards import grids_behind, slug, their_name
from probes.mesh.foreign.maddash.fields import Field, some
from probes.mesh.foreign.maddash.ranges import UntranslatableError
from probes.mesh.foreign.maddash.rules import duration
from probes.mesh.foreign.names import as_name
from probes.mesh.foreign.translation import Entry

_MOST_NOTICES = 100
_KEYS = ("name", "type", "parameters", "problemReportFrequency", "minimumSeverity", "filters")
_IDLE_KEYS = ("schedule", "problemResolveAfter")
_IDLE_PARAMETERS = ("replyTo", "subjectPrefix", "format", "dashboardUrl")
_SEVERITIES = ("unknown", "warning", "critical")
# To MaDDash a dead host is unknown, which outranks critical. To us it is critical.
_BROKEN, _SLOW = {"unknown", "critical"}, {"warning", "critical"}
_CATEGORIES = {"CONFIGURATION": _BROKEN, "INFRASTRUCTURE": _BROKEN, "PERFORMANCE": _SLOW, "ACTUAL": _SLOW}


def add_notices(section: Field) -> None:
    if len(notices := section.items()) > _MOST_NOTICES:
        section.fail(f"there are {len(notices):,} notifications, and the limit is {_MOST_NOTICES}")
    for notice in notices:
        try:
            _add(notice)
        except UntranslatableError as error:
            notice.warn(f"'{notice['name'].text()[:100]}' is left out: {error}")


def _add(notice: Field) -> None:
    if (kind := notice["type"].text().lower()) != "email":
        raise UntranslatableError(f"{kind[:40]} is not supported. A webhook or Apprise channel can open tickets")
    parameters = notice["parameters"]
    notice.warn_of_others(*_KEYS, *_IDLE_KEYS)
    parameters.warn_of_others("to", "cc", "bcc", "from", "mailServer", *_IDLE_PARAMETERS)
    sender = parseaddr(parameters["from"].text("meshglass@localhost"))[1]
    fields = {"kind": "email", "sender": sender, **_server(parameters["mailServer"]), **_filters(notice)}
    if repeat_s := notice["problemReportFrequency"].count(0):
        fields["remind_every"] = duration(min(max(repeat_s, 60), 30 * 86400))
    # Hidden recipients get a channel of their own, so that the others do not see them.
    readers = {"": parameters["to"].texts() + parameters["cc"].texts(), "-bcc": parameters["bcc"].texts()}
    if not any(readers.values()):
        raise UntranslatableError("it has no recipient")
    stem, channels = slug(notice["name"].text())[:50] or "maddash", notice.into.channels
    for suffix, addresses in readers.items():
        if to := list(dict.fromkeys(parseaddr(address)[1] for address in addresses)):
            name = as_name(stem + suffix, [channel["name"] for channel in channels])
            channels.append({"name": name, "to": to} | fields)
    idle = [key for key in _IDLE_KEYS if notice[key].given] + [key for key in _IDLE_PARAMETERS if parameters[key].given]
    if idle:
        notice.warn(f"we mail each incident as it comes, so these have no effect: {some(idle)}")


def _server(server: Field) -> Entry:
    server.warn_of_others("address", "port", "username", "password", "useSSL")
    host = server["address"].text("127.0.0.1")
    login = {key: text for key in ("username", "password") if (text := server[key].text(""))}
    if re.fullmatch("true|yes|1", server["useSSL"].text(""), re.IGNORECASE):
        security = "tls"
    else:
        security = "starttls" if login and not is_loopback(host) else "none"
    port = server["port"].count(465 if security == "tls" else 25)
    return {"smtp_host": host, "smtp_port": port, "security": security, **login}


def _filters(notice: Field) -> Entry:
    """Values of one type add up, and types narrow each other. A filter that finds nothing must not pass everything."""
    into, given = notice.into, dict[str, list[str]]()
    for one in notice["filters"].items():
        if (kind := one["type"].text().lower()) not in ("dashboard", "grid", "site", "category"):
            raise UntranslatableError(f"we know no filter of type '{kind[:40]}'")
        given.setdefault(kind, []).append(their_name(one["value"].text()))
    sites = [(host.get("label", name), name, host.get("site", name)) for name, host in into.hosts.items()]
    finders: dict[str, Callable[[str], Collection[str]]] = {
        "dashboard": lambda value: grids_behind(into, into.maddash.get("dashboards", {}).get(value, [])),
        "grid": lambda value: grids_behind(into, [value]),
        "site": lambda value: [site for label, name, site in sites if value in (label, name)],
        "category": lambda value: _CATEGORIES.get(value.upper(), ()),
    }
    found: dict[str, set[str]] = {}
    for kind, values in given.items():
        matches = {value: finders[kind](value) for value in values}
        found[kind] = {name for names in matches.values() for name in names}
        if vain := [value for value, names in matches.items() if not names]:
            notice["filters"].warn(f"there is no such {kind}: {some(vain)}")
    if "dashboard" in found:
        found["grid"] = found.get("grid", found["dashboard"]) & found["dashboard"]
    severities = found.get("category", set(_SEVERITIES))
    if notice["minimumSeverity"].count(0) >= 2:
        severities &= _BROKEN
    if not all(found.values()):
        raise UntranslatableError("its filters let nothing through")
    chosen = {f"{kind}s": sorted(found[kind]) for kind in ("grid", "site") if kind in found}
    return chosen | {"severities": [severity for severity in _SEVERITIES if severity in severities]}
