from urllib.parse import urlencode

from django.http import HttpRequest

_SECTIONS = {
    "Grids": "/",
    "Incidents": "/incidents",
    "Findings": "/findings",
    "Topology": "/topology",
    "Hosts": "/hosts",
    "Maintenance": "/maintenance",
    "Calendar": "/calendar",
    "Notifications": "/notifications",
}
_UNDER_GRIDS = ("/grids", "/dashboards", "/pairs")
_LONGEST_NEXT = 3000  # gunicorn refuses a request line over 4,094 bytes


def login_url(request: HttpRequest) -> str:
    """The login page, and then back here. A wall's token is not passed on."""
    query = urlencode({"next": request.path if "token" in request.GET else request.get_full_path()})
    return f"/login?{query}" if request.method == "GET" and len(query) <= _LONGEST_NEXT else "/login"


def sections(request: HttpRequest) -> dict[str, object]:
    root = "/" + request.path[1:].partition("/")[0]
    section = "/" if root in _UNDER_GRIDS else root
    return {"request": request, "sections": _SECTIONS.items(), "section": section, "login_url": login_url(request)}
