"""Chat and paging services, through Apprise."""

import re
import subprocess
import sys
from uuid import UUID

import msgspec

from alerts.delivery import apprise_child, network
from alerts.delivery.apprise_child import Answer, Order
from alerts.delivery.letter import Letter, Undelivered
from alerts.delivery.spec import Apprise
from alerts.delivery.wording import word
from probes.errors import MeshglassError

_START_S = 10
_TYPES = {"critical": "failure", "warning": "warning", "unknown": "warning", "resolved": "success", "test": "info"}
_LOOKALIKES = str.maketrans("@<>[]*`~|\\_&#", "＠‹›［］∗ˋ∼¦＼＿＆＃")
_MARKUP = re.compile(r"[@<>\[\]*`~|\\]|(?<![^\W_])_|_(?![^\W_])|&(?=#?\w+;)|#(?=[^\W\d]|[# ])")


def defuse(text: str) -> str:
    """No escape works in every service, and some render text that is declared plain, so we swap the characters."""
    return _MARKUP.sub(lambda found: found[0].translate(_LOOKALIKES), text)


def inspect(spec: Apprise) -> Answer:
    """Sends nothing."""
    try:
        answer = _ask(Order(spec.url))
    except Undelivered as error:
        raise MeshglassError(f"cannot check url: {error}") from None
    if answer.problem:
        raise MeshglassError(answer.problem)
    return answer


def send(spec: Apprise, letter: Letter, channel: UUID) -> str:
    words, item = word(letter), letter.items[0]
    about: list[object] = [letter.id.hex]
    if item.incident and len(letter.items) == 1:
        about = [item.incident.id, *(item.absorbed if item.kind == "resolved" else [])]
    state, _, summary = words.title.partition("] ")
    order = Order(
        spec.url,
        title=f"{state}] {defuse(summary)}",
        body=words.plain(defuse),
        type=_TYPES[words.tone],
        keys=[f"meshglass-{channel.hex[:8]}-{one}" for one in about],
        acknowledge=item.kind == "acknowledged",
    )
    answer = _ask(order)
    if answer.problem:
        raise Undelivered(answer.problem, permanent=True)
    if answer.http_status:
        raise network.http_failure(answer.http_status)
    if not answer.sent:
        raise Undelivered(f"{answer.service} could not be reached, or did not take the message")
    return ""


def _ask(order: Order) -> Answer:
    argv = [sys.executable, "-P", "-m", apprise_child.__name__]
    try:
        done = subprocess.run(
            argv, input=msgspec.json.encode(order), capture_output=True, timeout=_START_S + network.LIMIT_S, check=True
        )
        return msgspec.json.decode(done.stdout, type=Answer)
    except subprocess.TimeoutExpired:
        raise Undelivered("no answer in time") from None
    except (subprocess.CalledProcessError, OSError, msgspec.DecodeError):
        raise Undelivered("Apprise stopped with an error of its own") from None
