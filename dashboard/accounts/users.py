"""Adding and changing users, and the rules for their names and passwords."""

import re
import unicodedata

from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction

from alerts.grids.cells import NotFound
from dashboard.models import User
from probes.errors import MeshglassError
from probes.text import unknown

LONGEST_NAME = 150
LONGEST_PASSWORD = 1000


def folded(name: str) -> str:
    # Not NFKC or casefold, which would make one user of names that a sign-on service tells apart.
    return unicodedata.normalize("NFC", name.strip()).lower()


def could_be_name(name: str) -> bool:
    return 0 < len(name) <= LONGEST_NAME and name.isprintable()


def named(name: str) -> User | None:
    return User.objects.filter(name=folded(name)).first() if could_be_name(folded(name)) else None


def locked(name: str) -> User:
    """For changing, inside a transaction."""
    user = could_be_name(folded(name)) and User.objects.select_for_update().filter(name=folded(name)).first()
    if not user:
        raise NotFound(unknown("user", name, User.objects.values_list("name", flat=True)))
    return user


def set_password(user: User, password: str) -> None:
    """Once saved, it ends the user's sessions."""
    if user.from_proxy:
        raise MeshglassError(f"{user.name} logs in by single sign-on, and has no password here")
    if len(password) > LONGEST_PASSWORD or any(unicodedata.category(letter) == "Cc" for letter in password):
        raise MeshglassError(f"a password is one line of at most {LONGEST_PASSWORD:,} characters")
    try:
        validate_password(password, user)
    except ValidationError as error:
        raise MeshglassError(error.messages[0]) from error
    user.set_password(password)


def add(name: str, role: str, password: str) -> User:
    user = User(name=folded(name), role=role)
    if not could_be_name(user.name) or not re.fullmatch(r"\w[\w.@+-]*", user.name):
        raise MeshglassError(
            f"a user's name starts with a letter or digit, and has up to {LONGEST_NAME} of those and . @ + - _"
        )
    set_password(user, password)
    try:
        with transaction.atomic():
            user.save()
    except IntegrityError as error:
        raise MeshglassError(f"there is already a user named {user.name}") from error
    return user
