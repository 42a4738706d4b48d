import gc
import os

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.signals import connection_created

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "meshglass.settings")

application = get_wsgi_application()


def _limit_queries(connection: BaseDatabaseWrapper, **_: object) -> None:
    """Not as an option of the connection, which poolers refuse."""
    with connection.cursor() as cursor:
        cursor.execute(f"SET statement_timeout = {min(settings.QUERY_TIMEOUT.total_seconds(), 86400) * 1000:.0f}")


connection_created.connect(_limit_queries)

# A batch of results makes tens of thousands of short-lived objects, and by default each 700 start a collection.
gc.freeze()
gc.set_threshold(100_000)
