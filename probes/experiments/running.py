"""Starting, advancing and stopping experiments.

Everything is in the tables, and changes under one lock, so any process may take any step at any time.
"""

import logging
from datetime import datetime, timedelta

import msgspec
from django.db import transaction
from django.db.models import Q

from probes.centre import booking, ondemand
from probes.centre.catalog import Catalog, current_catalog
from probes.centre.locks import Lock, hold
from probes.errors import MeshglassError
from probes.experiments import limits, planning
from probes.experiments.models import Experiment, StoredTrial
from probes.experiments.order import path_for, trials_of
from probes.experiments.outcome import Outcome, Seen, outcome_of
from probes.experiments.shapes import UNDER_WAY, Plan, State
from probes.models import Host, Run
from probes.results import Result
from probes.text import plural
from probes.units import format_bytes, format_seconds

log = logging.getLogger(__name__)

# A run is booked only when the one before is about to end, so whatever else wants the hosts gets the next turn.
_BOOK_AHEAD = timedelta(seconds=7)
_MOST_OPEN = 4  # from the oldest run with no result to the newest, so that a second try is near its place
_LONGEST_STEP_S = 10
_FAILURES_IN_A_ROW = 6
_OPEN = ("waiting", "booked")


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


def stop(experiment: Experiment, why: str, now: datetime) -> None:
    """Call `lock` before reading the experiment."""
    _end(experiment, "stopped", why, now)
    experiment.version += 1
    experiment.save()


@transaction.atomic
def stop_all(why: str, now: datetime) -> None:
    lock()
    for experiment in Experiment.objects.under_way():
        stop(experiment, why, now)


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
    # Time for which the centre was away is held against nobody.
    step_s = min(max(0, (now - (experiment.stepped or now)).total_seconds()), _LONGEST_STEP_S)
    silence = _take_results(experiment, [row for row in rows if row.status == "booked"], catalog, step_s, now)
    if experiment.status in UNDER_WAY:
        if ending := _ending(experiment, rows, now):
            _end(experiment, *ending, now)
        else:
            _note_pause(experiment, silence or _book_next(experiment, rows, catalog, now), step_s, now)
    experiment.version += state() != before
    experiment.stepped = now
    experiment.save()


def _take_results(
    experiment: Experiment, booked: list[StoredTrial], catalog: Catalog, step_s: float, now: datetime
) -> str | None:
    """Gives why some cannot be had, if an agent has fallen silent."""
    runs = Run.objects.in_bulk([row.run for row in booked])
    unsent = booking.never_sent(runs.keys())
    ends = {name for row in booked for name in (row.source, row.dest)} & catalog.mesh.hosts.keys()
    agents = list(Host.objects.filter(name__in=[x for x in ends if catalog.mesh.hosts[x].agent]).defer("facts"))
    under_way, silence = experiment.status in UNDER_WAY, None
    for row in booked:
        assert row.end is not None
        own = [host for host in agents if host.name in (row.source, row.dest)]
        silent = [host.name for host in own if host.is_silent(now, catalog.mesh.check_in_s)]
        heard = now > row.end and not silent and all((host.last_seen or now) > row.end for host in own)
        if heard or (now > row.end and not under_way):
            row.awaited_s += step_s
            row.save(update_fields=["awaited_s"])
        run = runs.get(row.run)
        result = msgspec.convert(run.result, Result) if run and run.result is not None else None
        seen = Seen(result, row.run in unsent, heard, row.awaited_s)
        if outcome := outcome_of(seen, row.tries, under_way=under_way):
            _settle(experiment, row, seen, outcome)
        elif silent:
            silence = f"the agent on {silent[0]} is not checking in"
    return silence


def _settle(experiment: Experiment, row: StoredTrial, seen: Seen, outcome: Outcome) -> None:
    row.status = outcome.status
    if outcome.status == "waiting":
        row.run = row.start = row.end = None
        row.awaited_s = 0
        if seen.unsent:
            row.tries -= 1
        else:
            row.earlier.append(outcome.problem)
    else:
        row.problem = outcome.problem
        if result := seen.result:
            row.result = msgspec.to_builtins(msgspec.structs.replace(result, output=None, capture=None))
            sending_s = experiment.design.variants[row.variant].spec.sending_s
            experiment.sent_bytes += round((result.offered_bps or result.throughput_bps or 0) * sending_s / 8)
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


def _note_pause(experiment: Experiment, why: str | None, step_s: float, now: datetime) -> None:
    if why is None:
        experiment.status, experiment.reason, experiment.paused_s = "running", None, 0
        return
    experiment.paused_s += step_s
    experiment.status, experiment.reason = "paused", why
    if experiment.paused_s > limits.LONGEST_PAUSE_S:
        _end(experiment, "failed", f"it was paused for {format_seconds(limits.LONGEST_PAUSE_S)}: {why}", now)


def _end(experiment: Experiment, status: State, reason: str | None, now: datetime) -> None:
    """A run that has been sent to its agents cannot be called back, so its result is still taken."""
    cancelled = booking.cancel([row.run for row in experiment.trials.filter(status="booked").only("run") if row.run])
    unrun = experiment.trials.filter(Q(status="waiting") | Q(status="booked", run__in=cancelled))
    unrun.update(status="stopped", problem=reason, run=None, start=None, end=None)
    experiment.status, experiment.reason, experiment.ended = status, reason, now
