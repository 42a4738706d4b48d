"""The top bar. A new section needs one line in `_SECTIONS`, and nothing else."""

from typing import NamedTuple
from urllib.parse import urlencode

from django.http import HttpRequest

from dashboard.accounts import access


class Section(NamedTuple):
    name: str
    path: str
    about: str = ""  # with one, it is listed under "More"; the bar itself must fit a phone
    also: tuple[str, ...] = ()  # other first parts of a path that belong to it
    for_administrators: bool = False


_SECTIONS = (
    Section("Wall", "/wall"),
    Section("Grids", "/", also=("/grids", "/dashboards", "/pairs")),
    Section("Incidents", "/incidents"),
    Section("Findings", "/findings"),
    Section("Topology", "/topology"),
    Section("Interfaces", "/interfaces", "How full routers' links are"),
    Section("Flows", "/flows", "Who fills them"),
    Section("Hosts", "/hosts", "Agents, the map and other sites' hosts", also=("/directory",)),
    Section("Reports", "/reports", "Months and years; availability"),
    Section("Experiments", "/experiments", "Compare settings on a path"),
    Section("Calendar", "/calendar", "Booked throughput tests"),
    Section("Maintenance", "/maintenance", "Planned work"),
    Section("Notifications", "/notifications", "Who is told, and how"),
    Section("Set-up", "/setup", "Hosts, tests and grids", for_administrators=True),
    Section("Unmatched", "/unmatched", "Results that match no test", for_administrators=True),
)
_LONGEST_NEXT = 3000  # gunicorn refuses a request line over 4,094 bytes


def login_url(request: HttpRequest) -> str:
    """The login page, and then back here. A wall's token is not passed on."""
    query = urlencode({"next": request.path if "token" in request.GET else request.get_full_path()})
    return f"/login?{query}" if request.method == "GET" and len(query) <= _LONGEST_NEXT else "/login"


def _offered(request: HttpRequest, section: Section) -> bool:
    if not section.for_administrators:
        return True
    caller = access.identified(request)
    return caller is not None and caller.via != "basic" and "administer" in caller.permissions


def sections(request: HttpRequest) -> dict[str, object]:
    """`more_sections` is a function, so that only a page that shows the bar asks who is calling."""
    root = "/" + request.path[1:].partition("/")[0]
    return {
        "request": request,
        "sections": [one for one in _SECTIONS if not one.about],
        "more_sections": lambda: [one for one in _SECTIONS if one.about and _offered(request, one)],
        "section": next((one for one in _SECTIONS if root in (one.path, *one.also)), None),
        "login_url": login_url(request),
    }
