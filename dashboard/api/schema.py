"""What ninja cannot see for itself in the OpenAPI schema: credentials, errors, and bodies that msgspec reads."""

from functools import cached_property
from typing import Any

import msgspec
from ninja import NinjaAPI
from ninja.openapi.schema import OpenAPISchema

from alerts.ingest import Receipt
from alerts.maintenance.changes import Extension
from alerts.maintenance.wish import Wish
from dashboard.api import accounts, directory, incidents, names, pairs, setup, thresholds
from dashboard.reports.schedules import ScheduleSettings
from probes.centre import ondemand
from probes.mesh.foreign.translate import Files
from probes.results import MAX_BATCH, Result
from probes.routers.readings import MAX_READINGS, Reading

_JSON = "application/json"
_OBJECT, _TEXT = {"type": "object"}, {"type": "string"}
_BAD = {"description": "Anything else is rejected alone, in an answer with status 200"}

# The tables are keyed by the names of the views.
BODIES: dict[str, Any] = {
    "post_results": Result,  # in a list
    "post_readings": Reading,  # likewise
    "grids_to_preview": thresholds.Proposal,
    "preview_grid": thresholds.Trial,
    "accept_baseline": thresholds.NewNormal,
    "post_note": pairs.NewNote,
    "request_run": ondemand.Wish,
    "change": incidents.Change,
    "acknowledge": incidents.Note,
    "add_note": incidents.Note,
    "create_window": Wish,
    "edit_window": Wish,
    "extend_window": Extension,
    "add_channel": dict[str, Any],
    "change_channel": dict[str, Any],
    "change_password": accounts.PasswordChange,
    "add_user": accounts.NewUser,
    "change_user": accounts.UserChange,
    "issue_api_token": accounts.NewToken,
    "edit_mesh": setup.Edit,
    "put_files": Files,
    "put_names": names.Naming,
    "add_schedule": ScheduleSettings,
    "change_schedule": dict[str, Any],
    "add_source": directory.NewSource,
    "put_publishing": directory.Publishing,
}
_BATCHES = {"post_results": MAX_BATCH, "post_readings": MAX_READINGS}
_TEXT_ANSWERS = {
    "get_results": ("text/csv",),
    "get_audit": ("text/csv",),
    "export_pair": ("text/csv", "text/plain"),
    "get_interface": ("text/csv",),
    "get_flows": ("text/csv",),
    "get_comparison": ("text/csv",),
    "get_report": ("text/csv", "text/plain"),
    "export_experiment": ("text/csv", "application/yaml"),
    "download_capture": ("application/vnd.tcpdump.pcap",),
    "nagios_configuration": ("text/plain",),
    "icinga_configuration": ("text/plain",),
}
_GUARDED_READS = {
    "list_schedules",
    "get_publishing",
    *("get_me", "list_users", "list_tokens", "get_audit", "list_notices", "get_mesh", "get_following"),
    *("list_revisions", "get_revision", "export_page", "import_bookmarks", "download_capture"),
    *("list_exporters", "get_flows"),
}
_ERRORS = {
    400: "The request is not valid, or cannot be carried out",
    401: "A token is needed, or this one is not valid",
    403: "The caller lacks the permission",
    404: "Nothing has that name or number",
    409: "It conflicts with an earlier change",
    413: "The body is too large",
    429: "Too many requests; see Retry-After",
    503: "The database is away, or the query took too long",
}


def _describe(operation: dict[str, Any], view: str, method: str, shapes: dict[str, Any]) -> None:
    operation["security"] = [{"token": []}, *([{}] if method == "get" and view not in _GUARDED_READS else [])]
    answer = {_JSON: {"schema": shapes["receipt"] if view in _BATCHES else _OBJECT}}
    answer |= {kind: {"schema": _TEXT} for kind in _TEXT_ANSWERS.get(view, ())}
    operation["responses"] = {"200": {"description": "OK", "content": answer}}
    operation["responses"] |= {str(status): {"$ref": f"#/components/responses/{status}"} for status in _ERRORS}
    for parameter in operation["parameters"]:
        choices = parameter["schema"].get("anyOf", [parameter["schema"]])
        if any(choice.get("format") == "date-time" for choice in choices):
            parameter["schema"] = {"anyOf": [*choices, {"type": "number", "description": "Unix time"}]}
    if view in BODIES:
        operation["requestBody"] = {"required": view != "acknowledge", "content": {_JSON: {"schema": shapes[view]}}}
    elif view in ("put_mesh", "import_source", "start_experiment"):
        operation["requestBody"] = {"required": True, "content": {"text/plain": {"schema": _TEXT}}}


class DescribedAPI(NinjaAPI):
    def get_openapi_schema(self, **_: Any) -> OpenAPISchema:
        return self._schema

    @cached_property
    def _schema(self) -> OpenAPISchema:
        schema = super().get_openapi_schema()
        types = BODIES | {"receipt": Receipt}
        refs, components = msgspec.json.schema_components(types.values(), ref_template="#/components/schemas/{name}")
        shapes = dict(zip(types, refs, strict=True))
        for view, most in _BATCHES.items():
            shapes[view] = {"type": "array", "maxItems": most, "items": {"anyOf": [shapes[view], _BAD]}}
        error = {_JSON: {"schema": _OBJECT | {"required": ["error"], "properties": {"error": _TEXT}}}}
        schema["components"]["schemas"] |= components
        schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        schema["components"]["responses"] = {
            str(status): {"description": meaning, "content": error} for status, meaning in _ERRORS.items()
        }
        views = {
            self.get_openapi_operation_id(operation): operation.view_func.__name__
            for _, router in self._routers
            for path in router.path_operations.values()
            for operation in path.operations
        }
        for operations in schema["paths"].values():
            for method, operation in operations.items():
                _describe(operation, views[operation["operationId"]], method, shapes)
        return schema
