"""Starting, advancing and stopping experiments.

Everything is in the tables, and changes under one lock, so any process may take any step at any time.
"""

import logging
from datetime import datetime, timedelta

import msgspec
from django.db import transaction
from django.db.models import Q

from probes import booking, ondemand
from probes.catalog import Catalog, current_catalog
from probes.errors import MeshglassError
from probes.experiments import limits, planning
from probes.experiments.models import Experiment, StoredTrial
from probes.experiments.order import path_for, trials_of
from probes.experiments.shapes import UNDER_WAY, Plan, State
from probes.locks import Lock, hold
from probes.models import Run
from probes.results import Result
from probes.text import one_line, plural
from probes.units import format_bytes, format_seconds

log = logging.getLogger(__name__)

# A run is booked only when the one before is about to end, so whatever else wants the hosts gets the next turn.
_BOOK_AHEAD = timedelta(seconds=7)
_MOST_OPEN = 4  # from the oldest run with no result to the newest, so that a second try is near its place
_RESULT_WAIT = timedelta(seconds=45)
_LONGEST_STEP_S = 10
_FAILURES_IN_A_ROW = 6
_OPEN = ("waiting", "booked")
_MISSED = "no result came: an agent did not carry the run out, or the mesh was changed meanwhile"


def lock() -> None:
    hold(Lock.MESH, shared=True)  # first, or a waiting apply could close a circle
    hold(Lock.EXPERIMENTS)


def store(plan: Plan, asked_by: str, now: datetime, *, simulated: bool = False) -> Experiment:
    experiment = Experiment.objects.create(
        design_json=msgspec.json.encode(plan.design).decode(),
        file=plan.file,
        cost=msgspec.to_builtins(plan.cost),
        asked_by=asked_by,
        simulated=simulated,
        created=now,
    )
    trials = trials_of(plan.design)
    StoredTrial.objects.bulk_create(StoredTrial(experiment=experiment, **msgspec.structs.asdict(x)) for x in trials)
    return experiment


@transaction.atomic
def start(text: str, file: str | None, asked_by: str, now: datetime) -> Experiment:
    lock()
    catalog = current_catalog()
    plan = planning.plan(text, file, catalog, now)
    if plan.refusals:
        more = len(plan.refusals) - 1
        rest = f" (and {plural(more, 'more reason')}, which its plan lists)" if more else ""
        raise MeshglassError(f"the experiment cannot start: {plan.refusals[0]}{rest}")
    experiment = store(plan, asked_by, now, simulated=catalog.mesh.simulated)
    _step(experiment, catalog, now)
    return experiment


def stop(experiment: Experiment, by: str, now: datetime) -> None:
    """Call `lock` before reading the experiment."""
    _end(experiment, "stopped", f"stopped by {by}", now)
    experiment.version += 1
    experiment.save()


def advance(now: datetime) -> None:
    """Take in the results that have come, and book what follows them."""
    awaited = StoredTrial.objects.filter(status="booked").values("experiment")
    live = Experiment.objects.filter(Q(status__in=UNDER_WAY) | Q(id__in=awaited))
    for number in live.order_by("id").values_list("id", flat=True):
        try:
            with transaction.atomic():
                lock()
                if experiment := Experiment.objects.filter(pk=number).first():
                    _step(experiment, current_catalog(), now)
        except Exception:  # one experiment must not hold up the others
            log.exception("could not advance experiment %d", number)


def expire(now: datetime) -> None:
    ended = Experiment.objects.filter(ended__isnull=False)
    surplus = ended.order_by("-id").values("id")[limits.MOST_KEPT :]
    ended.filter(Q(ended__lt=now - limits.KEEP) | Q(id__in=surplus)).delete()


def _step(experiment: Experiment, catalog: Catalog, now: datetime) -> None:
    rows = list(experiment.trials.defer("result").order_by("number"))

    def state() -> object:
        return experiment.status, experiment.reason, [(row.status, row.run) for row in rows]

    before = state()
    booked = [row for row in rows if row.status == "booked"]
    runs = Run.objects.in_bulk([row.run for row in booked])
    for row in booked:
        _take_result(experiment, row, runs.get(row.run), now)
    if experiment.status in UNDER_WAY:
        if ending := _ending(experiment, rows, now):
            _end(experiment, *ending, now)
        else:
            _note_pause(experiment, _book_next(experiment, rows, catalog, now), now)
    changed = state() != before
    if changed or experiment.status == "paused":
        experiment.version += changed
        experiment.save()


def _take_result(experiment: Experiment, row: StoredTrial, run: Run | None, now: datetime) -> None:
    may_retry = row.tries < limits.MOST_TRIES and experiment.status in UNDER_WAY
    if run and run.result is not None:
        result = msgspec.structs.replace(msgspec.convert(run.result, Result), output=None, capture=None)
        if result.outcome == "measured":
            row.status, row.problem, row.result = "done", None, msgspec.to_builtins(result)
            sending_s = experiment.design.variants[row.variant].spec.sending_s
            experiment.sent_bytes += round((result.offered_bps or result.throughput_bps or 0) * sending_s / 8)
        else:
            row.problem = one_line(result.error or "the tool failed", 500)
            # Only a test that never began is tried again. Retrying a variant's own failures would flatter it.
            if result.error_code == "server_busy" and may_retry:
                row.status = "waiting"
            else:
                row.status, row.result = "failed", msgspec.to_builtins(result)
    elif run is None or run.status == Run.Status.MISSED or now > run.end + _RESULT_WAIT:
        row.status, row.problem = "waiting" if may_retry else "missed", _MISSED
    else:
        return
    if row.status == "waiting":
        row.run = row.start = row.end = None
    row.save()


def _ending(experiment: Experiment, rows: list[StoredTrial], now: datetime) -> tuple[State, str | None] | None:
    ended = [row for row in rows if row.status not in _OPEN]
    design = experiment.design
    # More than a whole round, so that one broken variant or path does not end the others.
    enough = max(_FAILURES_IN_A_ROW, 2 * len(design.paths) * len(design.variants) - 1)
    finished = len(ended) == len(rows)
    latest = ended if finished else ended[-enough:]
    if (finished or len(latest) == enough) and all(row.status != "done" for row in latest):
        return "failed", f"{plural(len(latest), 'run')} in a row measured nothing. The last: {latest[-1].problem}"
    if finished:
        return "done", None
    if experiment.sent_bytes > limits.MOST_BYTES:
        return "failed", f"it reached the limit of {format_bytes(limits.MOST_BYTES)}"
    if now - experiment.created > limits.LONGEST_LIFE:
        return "failed", f"it had not ended after {plural(limits.LONGEST_LIFE.days, 'day')}"
    return None


def _book_next(experiment: Experiment, rows: list[StoredTrial], catalog: Catalog, now: datetime) -> str | None:
    """One run after another, even on different paths, which may share a link. Gives what holds them up, if anything."""
    free = max([now, *(row.end for row in rows if row.status == "booked" and row.end)])
    for row in [row for row in rows if row.status == "waiting"]:
        oldest = min((one.number for one in rows if one.status == "booked"), default=row.number)
        if free > now + _BOOK_AHEAD or row.number - oldest >= _MOST_OPEN:
            break
        variant = experiment.design.variants[row.variant]
        path = path_for(variant, row.source, row.dest, catalog.mesh)
        if isinstance(path, str):
            row.status, row.problem = "missed", path
        else:
            try:
                run = ondemand.request_aside(variant.spec, path, 0, f"experiment {experiment.id}", now)
            except MeshglassError as refusal:
                return str(refusal)
            booking.postpone(catalog, run, free, now)
            row.status, row.run, row.start, row.end, row.tries = "booked", run.id, run.start, run.end, row.tries + 1
            free = run.end
        row.save()
    return None


def _note_pause(experiment: Experiment, why: str | None, now: datetime) -> None:
    if why is None:
        experiment.status, experiment.reason, experiment.paused_s, experiment.paused_seen = "running", None, 0, None
        return
    experiment.paused_s += min(max(0, (now - (experiment.paused_seen or now)).total_seconds()), _LONGEST_STEP_S)
    experiment.status, experiment.reason, experiment.paused_seen = "paused", why, now
    if experiment.paused_s > limits.LONGEST_PAUSE_S:
        _end(experiment, "failed", f"it was paused for {format_seconds(limits.LONGEST_PAUSE_S)}: {why}", now)


def _end(experiment: Experiment, status: State, reason: str | None, now: datetime) -> None:
    """A run that has been sent to its agents cannot be called back, so its result is still taken."""
    cancelled = booking.cancel(list(experiment.trials.filter(status="booked").values_list("run", flat=True)))
    unrun = experiment.trials.filter(Q(status="waiting") | Q(status="booked", run__in=cancelled))
    unrun.update(status="stopped", problem=reason, run=None, start=None, end=None)
    experiment.status, experiment.reason, experiment.ended = status, reason, now
