"""The routes under /esmond/perfsonar/archive. Each is served with and without its last slash."""

from collections.abc import Callable, Iterable
from functools import wraps
from itertools import islice
from typing import Any

import msgspec
from django.core.exceptions import RequestDataTooBig, TooManyFieldsSent
from django.db import OperationalError, connection, transaction
from django.http import HttpRequest, HttpResponse
from django.urls import re_path
from django.utils import timezone
from psycopg.errors import QueryCanceled

from dashboard.accounts.allowance import sent_body
from dashboard.accounts.permissions import Denied
from dashboard.compat.archivers.senders import require_sender
from dashboard.compat.esmond import listing, points, registry, writing
from probes.centre.catalog import Catalog, current_catalog
from probes.errors import MeshglassError
from probes.esmond import bodies, metadata, query, shown
from probes.esmond.events import BASE_PATH, PLURALS, SHAPES, SUMMARIES

MOST_LISTED, MOST_POINTS = 1500, 50_000
_LONGEST_QUERY_S = 10
_SINGULARS = {plural: singular for singular, plural in PLURALS.items()}

View = Callable[..., HttpResponse]


def _answer(body: object, status: int = 200, catalog: Catalog | None = None) -> HttpResponse:
    # With a charset after the type, esmond's Python client sees no data.
    response = HttpResponse(msgspec.json.encode(body), "application/json", status)
    if catalog and catalog.mesh.simulated:
        response["X-Meshglass-Simulated"] = "true"
    return response


def _reading(view: View) -> View:
    @wraps(view)
    def bounded(request: HttpRequest, **parts: str) -> HttpResponse:
        catalog = current_catalog()
        try:
            with transaction.atomic(), connection.cursor() as cursor:
                cursor.execute(f"SET LOCAL statement_timeout = '{_LONGEST_QUERY_S}s'")
                return view(request, catalog, **parts)
        except OperationalError as error:
            if isinstance(error.__cause__, QueryCanceled):
                raise Denied(503, f"the query took over {_LONGEST_QUERY_S} s; narrow it by host or time") from error
            raise

    return bounded


def _by_method(**views: View) -> View:
    def route(request: HttpRequest, **parts: str) -> HttpResponse:
        if view := views.get("GET" if request.method == "HEAD" else request.method or ""):
            try:
                return view(request, **parts)
            except (RequestDataTooBig, TooManyFieldsSent) as error:
                raise Denied(413, "the request is too large") from error
        response = _answer({"detail": f"this address takes only {' and '.join(views)}"}, 405)
        response["Allow"] = ", ".join([*views, "HEAD"])
        return response

    return route


def _pages(request: HttpRequest, page: query.Page, *, has_more: bool) -> dict[str, str]:
    def url(offset: int) -> str:
        parameters = request.GET.copy()
        parameters["limit"], parameters["offset"] = str(page.limit), str(offset)
        return request.build_absolute_uri(f"?{parameters.urlencode()}")

    following = {"next": url(page.offset + page.limit)} if has_more else {}
    return following | ({"prev": url(max(0, page.offset - page.limit))} if page.offset else {})


def _linked(response: HttpResponse, pages: dict[str, str]) -> HttpResponse:
    if pages:
        response["Link"] = ", ".join(f'<{url}>; rel="{relation}"' for relation, url in pages.items())
    return response


def _described(request: HttpRequest, tests: list[listing.Listed], catalog: Catalog) -> list[dict[str, Any]]:
    server = request.build_absolute_uri("/").rstrip("/")
    label = {"meshglass-simulated": "true"} if catalog.mesh.simulated else {}
    times = listing.updated(tests, timezone.now())
    return [shown.metadata(test.metadata, server, *one) | label for test, one in zip(tests, times, strict=True)]


def _test(key: str, catalog: Catalog, event_type: str | None = None) -> listing.Listed:
    if (test := listing.by_key(key, catalog)) is None:
        raise Denied(404, "no metadata has this key")
    if event_type is not None and event_type not in SHAPES:
        raise Denied(404, "there is no such event type")
    return test


@_reading
def _list(request: HttpRequest, catalog: Catalog) -> HttpResponse:
    parameters, now = request.GET.dict(), timezone.now()
    page = query.page(parameters, MOST_LISTED)
    tests = listing.search(query.filters(parameters, int(now.timestamp())), catalog, now)
    body = _described(request, tests[page.offset : page.offset + page.limit], catalog)
    pages = _pages(request, page, has_more=len(tests) > page.offset + page.limit)
    if body:
        body[0]["metadata-count-total"] = len(tests)
        body[0] |= {"metadata-previous-page": pages.get("prev"), "metadata-next-page": pages.get("next")}
    return _linked(_answer(body, catalog=catalog), pages)


@_reading
def _one(request: HttpRequest, catalog: Catalog, key: str) -> HttpResponse:
    return _answer(_described(request, [_test(key, catalog)], catalog)[0], catalog=catalog)


@_reading
def _descriptors(request: HttpRequest, catalog: Catalog, key: str, event_type: str, plural: str = "") -> HttpResponse:
    (test,) = _described(request, [_test(key, catalog, event_type)], catalog)
    found = [one for one in test["event-types"] if one["event-type"] == event_type]
    if plural:
        found = [
            summary for one in found for summary in one["summaries"] if summary["summary-type"] == _SINGULARS[plural]
        ]
    if not found:
        raise Denied(404, f"this test has no {f'{plural} of ' if plural else ''}{event_type}")
    return _answer(found, catalog=catalog)


@_reading
def _points(
    request: HttpRequest, catalog: Catalog, key: str, event_type: str, plural: str = "", window: str = ""
) -> HttpResponse:
    parameters, now = request.GET.dict(), timezone.now()
    test, page = _test(key, catalog, event_type), query.page(parameters, MOST_POINTS)
    span = query.span(parameters, int(now.timestamp())) or query.ALL_TIME
    found: Iterable[points.Point]
    if not plural:
        found = points.base(test, event_type, span)
    elif _SINGULARS[plural] in SUMMARIES[SHAPES[event_type]]:
        found = points.summarised(test, event_type, _SINGULARS[plural], int(window), span, now)
    else:
        raise Denied(404, f"{event_type} has no {plural}")
    # The Nagios checks ask like this and read one page. Given the oldest points alone, they would judge the past.
    wants_all = parameters.keys() - {"format"} == {"time-range"}
    limit = MOST_POINTS if wants_all else page.limit
    chosen = list(islice(found, page.offset, page.offset + limit + 1))
    if wants_all and len(chosen) > limit:
        raise MeshglassError(f"that time holds over {limit:,} points; ask for a shorter one, or give a limit and page")
    response = _answer([{"ts": time, "val": value} for time, value in chosen[:limit]], catalog=catalog)
    return _linked(response, _pages(request, page, has_more=len(chosen) > limit))


def _register(request: HttpRequest) -> HttpResponse:
    reporter = require_sender(request)
    posted = metadata.posted(bodies.decode(sent_body(request, reporter), 10 * metadata.MAX_BYTES))
    catalog = current_catalog()
    registry.series_of(posted, catalog, reporter)
    row = registry.register(posted, timezone.now(), reporter)
    return _answer(_described(request, [listing.posted(row, catalog)], catalog)[0], 201)


def _write(request: HttpRequest, key: str, event_type: str | None = None) -> HttpResponse:
    reporter = require_sender(request)
    body = bodies.decode(sent_body(request, reporter))
    runs, problems = bodies.bulk(body) if event_type is None else (bodies.point(event_type, body), [])
    outcome = writing.write(key, runs, timezone.now(), reporter, is_bulk=event_type is None)
    if problems := problems + outcome.problems:
        more = f" (and {len(problems) - 1:,} more)" if len(problems) > 1 else ""
        raise MeshglassError(f"{problems[0]}{more}")
    if outcome.conflicts:
        raise Denied(409, "a value is already stored for that time")
    return _answer("", 201)  # the archiver parses every answer as JSON


_BASE = f"^{BASE_PATH.lstrip('/')}"
_TEST = rf"{_BASE}/+(?P<key>[0-9A-Za-z]{{1,64}})"
_EVENT = rf"{_TEST}/(?P<event_type>[a-z-]{{1,64}})"
_SUMMARY = rf"{_EVENT}/(?P<plural>{'|'.join(_SINGULARS)})"

routes = [
    re_path(rf"{_BASE}/*\Z", _by_method(GET=_list, POST=_register)),
    re_path(rf"{_TEST}/?\Z", _by_method(GET=_one, PUT=_write)),
    re_path(rf"{_EVENT}/?\Z", _by_method(GET=_descriptors)),
    re_path(rf"{_EVENT}/base/?\Z", _by_method(GET=_points, POST=_write)),
    re_path(rf"{_SUMMARY}/?\Z", _by_method(GET=_descriptors)),
    re_path(rf"{_SUMMARY}/(?P<window>[0-9]{{1,9}})/?\Z", _by_method(GET=_points)),
]
