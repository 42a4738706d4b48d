import secrets

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.contrib.auth.hashers import make_password
from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.utils import timezone
from django.utils.crypto import salted_hmac

from dashboard.accounts.permissions import ROLES


def new_login_key() -> str:
    return secrets.token_hex(16)


class Users(BaseUserManager["User"]):
    def create_superuser(self, name: str, password: str | None = None) -> "User":
        """For `manage.py createsuperuser`."""
        return self.create(name=name.lower(), role="administrator", password=make_password(password))


class User(AbstractBaseUser):
    name = models.TextField(unique=True)  # in lower case
    role = models.TextField(choices=[(role, role) for role in ROLES])
    is_active = models.BooleanField(default=True)
    from_proxy = models.BooleanField(default=False)  # then the proxy's groups set the role, and there is no password
    login_key = models.TextField(default=new_login_key)  # a new one ends every session
    last_address = models.TextField(default="")
    created = models.DateTimeField(default=timezone.now)

    USERNAME_FIELD = "name"
    objects = Users()

    def get_session_auth_hash(self) -> str:
        return salted_hmac(self.login_key, self.password, algorithm="sha256").hexdigest()


class LoginAttempt(models.Model):
    """A password that is being checked, or was wrong."""

    time = models.DateTimeField(db_index=True)
    name_digest = models.TextField()  # people type passwords into the name field
    network = models.TextField()


class ApiToken(models.Model):
    """A person's or a program's token. Agents' tokens are on probes.models.Host."""

    class Role(models.TextChoices):
        ADMIN = "admin"
        READ = "read"

    name = models.TextField(unique=True)
    scopes = ArrayField(models.TextField(), default=list)
    digest = models.TextField(unique=True)
    created = models.DateTimeField(default=timezone.now)
    created_by = models.TextField(default="")
    expires = models.DateTimeField(null=True)
    last_used = models.DateTimeField(null=True)


class AuditEntry(models.Model):
    """Names are copied, so that an entry outlives its user or token."""

    time = models.DateTimeField(db_index=True)
    actor = models.TextField()
    via = models.TextField()
    address = models.TextField()
    action = models.TextField(db_index=True)
    target = models.TextField()
    detail = models.TextField()


class Note(models.Model):
    """What somebody wrote on the graphs of two hosts. It shows in both directions."""

    source = models.TextField()
    dest = models.TextField()
    time = models.DateTimeField()  # where it stands on the graph
    text = models.TextField()
    by = models.TextField()
    written = models.DateTimeField(default=timezone.now)

    class Meta:
        indexes = [models.Index(fields=["source", "dest", "time"], name="note_on_a_pair")]
