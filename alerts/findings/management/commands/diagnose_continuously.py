import logging
import time
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.db import connection
from django.utils import timezone

from alerts.findings import process
from alerts.findings.diagnoser import Diagnoser
from alerts.health import parts

log = logging.getLogger(__name__)

_RETRY_S = 5


class Command(BaseCommand):
    help = "Keep the findings up to date, until stopped. A pass can take seconds of CPU, so it has its own process."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--check", action="store_true", help="Only say whether passes are being made.")

    def handle(self, *args: Any, **options: Any) -> None:
        if options["check"]:
            if (part := parts.diagnosis(timezone.now())).word != "OK":
                raise CommandError(part.text)
            return
        process.give_way()
        process.map_large_arrays()
        diagnoser = Diagnoser()
        while True:
            try:
                diagnoser.run_if_due(timezone.now())
            except Exception:
                log.exception("A pass of diagnosis failed")
                connection.close()
                diagnoser = Diagnoser()
                time.sleep(_RETRY_S)
            time.sleep(1)
