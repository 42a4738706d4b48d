import os
from typing import Any

from django.core.management import BaseCommand, CommandError, call_command

from dashboard.models import ApiToken
from dashboard.tokens import issue_api_token

_SHORTEST_TOKEN = 24


class Command(BaseCommand):
    help = "Migrate the database, and make MESHGLASS_ADMIN_TOKEN, if it is set, the token named admin."
    requires_system_checks = ()

    def handle(self, *args: Any, **options: Any) -> None:
        token = os.environ.get("MESHGLASS_ADMIN_TOKEN", "").strip()
        if token and len(token) < _SHORTEST_TOKEN:
            raise CommandError(f"MESHGLASS_ADMIN_TOKEN must have {_SHORTEST_TOKEN} characters or more")
        call_command("migrate", verbosity=options["verbosity"], skip_checks=True)
        if token:
            issue_api_token("admin", ApiToken.Role.ADMIN, token)
