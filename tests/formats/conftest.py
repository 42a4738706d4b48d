from uuid import uuid4

import pytest
from django.db import connection
from django.utils import timezone

from meshglass.backup.schema import query
from probes.centre.catalog import current_catalog
from probes.centre.fleet import plan_version
from probes.models import Host


def check_all_in():
    """As agents do that have the current plan."""
    for host in Host.objects.all():
        version = plan_version(current_catalog(), host)
        Host.objects.filter(id=host.id).update(last_seen=timezone.now(), plan_version=version)


@pytest.fixture(scope="module")
def scratch(django_db_setup, django_db_blocker):
    """Points Django at a new, empty database, in which transactions really commit. Gives its URL."""
    where, name = connection.settings_dict, f"scratch_{uuid4().hex}"
    usual = where["NAME"]
    with django_db_blocker.unblock():
        query(f"CREATE DATABASE {name}")
        connection.close()
        where["NAME"] = name
        try:
            yield f"postgresql://{where['USER']}:{where['PASSWORD']}@{where['HOST']}:{where['PORT']}/{name}"
        finally:
            connection.close()
            where["NAME"] = usual
            query(f"DROP DATABASE {name} WITH (FORCE)")
