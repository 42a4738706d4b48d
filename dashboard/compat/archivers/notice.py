from django.db import InterfaceError, OperationalError
from django.http import HttpRequest

from dashboard.compat.archivers.models import Unmatched


def any_unmatched() -> bool:
    try:
        return Unmatched.objects.exists()
    except (OperationalError, InterfaceError):  # the page may be the one that says so
        return False


def unmatched(request: HttpRequest) -> dict[str, object]:
    """A function, so that only a page that shows the link pays for the query."""
    return {"any_unmatched": any_unmatched}
