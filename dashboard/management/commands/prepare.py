import os
from typing import Any

from django.core.management import BaseCommand, CommandError, call_command
from django.db import transaction

from dashboard.accounts import audit_log, tokens
from dashboard.models import ApiToken

_SHORTEST_TOKEN = 24


class Command(BaseCommand):
    help = "Migrate the database, and make MESHGLASS_ADMIN_TOKEN, if it is set, the token named admin."
    requires_system_checks = ()

    def handle(self, *args: Any, **options: Any) -> None:
        token = os.environ.get("MESHGLASS_ADMIN_TOKEN", "").strip()
        if token and len(token) < _SHORTEST_TOKEN:
            raise CommandError(f"MESHGLASS_ADMIN_TOKEN must have {_SHORTEST_TOKEN} characters or more")
        call_command("migrate", verbosity=options["verbosity"], skip_checks=True)
        if token and not ApiToken.objects.filter(name=tokens.FIRST_TOKEN, digest=tokens.digest(token)).exists():
            with transaction.atomic():
                tokens.issue_api_token(tokens.FIRST_TOKEN, ApiToken.Role.ADMIN, token)
                audit_log.record(None, None, "token.create", tokens.FIRST_TOKEN, "every scope; set at start")
