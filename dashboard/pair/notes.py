"""People's notes on a pair's graphs."""

import unicodedata
from datetime import datetime

from dashboard.models import Note
from probes.errors import MeshglassError

MAX_LENGTH = 500


def add_note(source: str, dest: str, time: datetime, text: str, by: str) -> Note:
    if len(text) > MAX_LENGTH:
        raise MeshglassError(f"a note may hold {MAX_LENGTH} characters at most")
    text = " ".join(text.split())
    if not text:
        raise MeshglassError("a note needs some text")
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in text):
        raise MeshglassError("a note may not hold control characters")
    return Note.objects.create(source=source, dest=dest, time=time, text=text, by=by)
