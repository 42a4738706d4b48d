from django.http import HttpRequest

_SECTIONS = {
    "Grids": "/",
    "Incidents": "/incidents",
    "Maintenance": "/maintenance",
    "Calendar": "/calendar",
    "Notifications": "/notifications",
}


def sections(request: HttpRequest) -> dict[str, object]:
    return {"request": request, "sections": _SECTIONS.items()}
