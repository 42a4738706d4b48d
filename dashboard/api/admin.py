"""The mesh, and agents' tokens and check-ins."""

from django.http import HttpRequest, HttpResponse
from django.http.request import split_domain_port
from django.utils import timezone
from ninja import Router

from alerts.apply import in_force
from alerts.grids.cells import NotFound
from dashboard.accounts import access, tokens
from dashboard.accounts.allowance import charge
from dashboard.api.imports import applied
from dashboard.api.wire import body_as, reply
from dashboard.directory.joining import archiver_config, join_command
from probes.agent.messages import CheckIn, CheckInReply
from probes.centre import fleet
from probes.centre.catalog import current_catalog
from probes.errors import MeshglassError
from probes.mesh.foreign.translate import File, Files
from probes.models import Host
from probes.text import decode, unknown

router = Router(tags=["administration"])


@router.get("mesh")
def get_mesh(request: HttpRequest) -> HttpResponse:
    """The mesh file in force, as it was written."""
    access.require(request, "administer")
    revision = in_force()
    if revision is None:
        return reply({"text": None, "applied": None, "revision": 0})
    return reply({"text": revision.text, "applied": revision.applied, "revision": revision.id})


@router.put("mesh")
def put_mesh(request: HttpRequest, dry_run: bool = False, file: str = "mesh", force: bool = False) -> HttpResponse:
    """Apply the file in the body, in any format, whole or not at all. 409 if it would undo edits, unless forced."""
    caller = access.require(request, "administer")
    return applied(request, Files([File(file, decode(request.body))]), caller.name, dry_run=dry_run, force=force)


@router.post("hosts/{name}/token")
def issue_agent_token(request: HttpRequest, name: str) -> HttpResponse:
    """A new token for the host's agent or archiver, and what sets that up. The token before stops working."""
    access.require(request, "administer")
    hosts = current_catalog().mesh.hosts
    if name not in hosts:
        raise NotFound(unknown("host", name, hosts))
    if not hosts[name].agent and not hosts[name].perfsonar:
        raise MeshglassError(f"{name} has `agent: false` in the mesh file")
    # In no transaction: until a commit, the sweep would give the old token its Redis user back.
    token = tokens.issue_agent_token(Host.objects.get(name=name))
    if hosts[name].perfsonar:
        access.audit(request, "token.create", name, "for the host's archiver")
        return reply({"token": token, "archiver": archiver_config(request, token), "issued": timezone.now()})
    access.audit(request, "token.create", name, "for the host's agent")
    return reply({"token": token, "command": join_command(request, name, token), "issued": timezone.now()})


@router.post("agent/check-in", include_in_schema=False)
def check_in(request: HttpRequest) -> HttpResponse:
    host = Host.objects.get(name=tokens.require(request, "agent").name)
    charge(request, host.name, "check-in")
    centre_host = split_domain_port(request.get_host())[0].strip("[]")
    plan = fleet.check_in(host, body_as(request, CheckIn), current_catalog(), centre_host, timezone.now())
    return reply(CheckInReply(timezone.now().timestamp(), plan))
