"""The what-if of a pair: the models' inputs as measured, and each recent run beside its prediction."""

from datetime import datetime
from statistics import median
from typing import Any

from alerts.grids.cells import NotFound
from alerts.grids.predictions import Moment, forecasts_of, known_at
from dashboard.pair.ends import Pair
from probes.centre.catalog import SeriesInfo
from probes.mesh.model import Path, ThroughputSpec
from probes.predict.answer import answer
from probes.predict.basis import Basis, Forecast, NoForecast, basis_of
from probes.predict.models import Unpredictable
from probes.predict.question import FIELDS, USUAL_SIZE, parse_size
from probes.results import IpVersion
from probes.storage import read
from probes.storage.write import Entry
from probes.text import unknown

MOST_RUNS = 30


def _tcp_series(pair: Pair, ip_version: IpVersion) -> dict[str, SeriesInfo]:
    tests = pair.catalog.mesh.tests
    return {
        info.test: info
        for info in sorted(pair.forward, key=lambda info: info.test)
        if info.active and info.ip_version == ip_version
        if isinstance(spec := tests[info.test].spec, ThroughputSpec) and spec.protocol == "tcp"
    }


def _run(entry: Entry, found: Forecast | NoForecast) -> dict[str, Any]:
    measured_bps = entry.result.throughput_bps or 0
    run = {"time": entry.result.time, "measured_bps": measured_bps}
    if isinstance(found, NoForecast):
        unknowns = ("predicted_bps", "least_bps", "residual_bps", "share", "limited_by")
        return run | dict.fromkeys(unknowns) | {"grounds": found.why, "doubts": []}
    predicted_bps = found.limit.throughput_bps
    return run | {
        "predicted_bps": predicted_bps,
        "least_bps": found.least_bps,
        "residual_bps": measured_bps - predicted_bps,
        "share": measured_bps / predicted_bps,
        "limited_by": found.limit.limited_by,
        "grounds": found.grounds,
        "doubts": found.doubts,
    }


def _inputs(basis: Basis) -> dict[str, dict[str, Any]]:
    """By the names that `/predict` takes, with texts that it reads."""
    found = {name: (field, basis.inputs[field.attribute]) for name, field in FIELDS.items() if name != "size"}
    return {
        name: {"text": "" if one.value is None else field.write(one.value)}
        | {"value": one.value, "origin": one.origin, "doubtful": one.doubtful}
        for name, (field, one) in found.items()
    }


def _answer(basis: Basis) -> dict[str, Any]:
    if basis.inputs["rtt_ms"].value is None:
        return {"answer": None, "why_not": "no test has lately measured the round trip"}
    try:
        return {"answer": answer(basis.conditions(), parse_size(USUAL_SIZE), basis.most_loss), "why_not": None}
    except Unpredictable as error:
        return {"answer": None, "why_not": str(error)}


def prediction(pair: Pair, at: datetime, ip_version: IpVersion | None, test: str | None) -> dict[str, Any]:
    catalog = pair.catalog
    named = [info.ip_version for info in pair.forward if info.active and info.test == test]
    if ip_version is None:
        families = set(named or [info.ip_version for info in pair.series if info.active])
        ip_version = 6 if families == {6} else 4
    choices = _tcp_series(pair, ip_version)
    if test and test not in choices:
        raise NotFound(unknown(f"IPv{ip_version} TCP test of this path", test, choices))
    series = choices.get(test or next(iter(choices), ""))
    entries = read.between([series], read.BEGINNING, at, MOST_RUNS) if series else []
    measured = [entry for entry in entries if entry.result.throughput_bps is not None]
    runs = list(map(_run, measured, forecasts_of(catalog, catalog.mesh, measured)))
    shares = [run["share"] for run in runs if run["share"] is not None]

    path = series.path if series else Path(pair.source.name, pair.dest.name, ip_version)
    (known,) = known_at(catalog, catalog.mesh, [Moment(path, at.timestamp(), series.test if series else None)])
    basis = basis_of(known)
    return {
        "simulated": catalog.mesh.simulated,
        "at": at,
        **path._asdict(),
        "test": series and series.test,
        "tests": list(choices),
        "inputs": _inputs(basis),
        "most_loss": basis.most_loss,
        **_answer(basis),
        "runs": runs,
        "failed_runs": len(entries) - len(measured),
        "median_share": median(shares) if shares else None,
    }
