"""People at browsers, which send cookies and are held to the CSRF check."""

import json
import re

import pytest
from django.test import Client

PASSWORD = "fibre under the harbour"


@pytest.fixture(autouse=True)
def quick_hashes(settings):
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]


class Browser(Client):
    def __init__(self, address="192.0.2.100", **headers):
        headers = {"Accept": "text/html,*/*", **headers}
        super().__init__(enforce_csrf_checks=True, SERVER_NAME="localhost", REMOTE_ADDR=address, headers=headers)
        self.csrf = ""

    def log_in(self, name, password=PASSWORD, path="/login", **options):
        form = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', self.get("/login").text)[1]
        answer = self.post(path, {"username": name, "password": password, "csrfmiddlewaretoken": form}, **options)
        if answer.status_code == 302:
            self.open_page()
        return answer

    def open_page(self):
        self.csrf = re.search(r'name="csrf-token" content="(\w+)"', self.get("/account").text)[1]
        return self

    def write(self, method, path, **body):
        headers = {"X-CSRFToken": self.csrf}
        return self.generic(method, f"/api/v1/{path}", json.dumps(body), "application/json", headers=headers)

    @property
    def role(self):
        return self.get("/api/v1/me").json().get("role")


def as_admin(centre, method, path, **body):
    return centre.admin.generic(method, f"/api/v1/{path}", json.dumps(body), "application/json")


def add_user(centre, name, role="viewer"):
    assert as_admin(centre, "POST", "users", name=name, role=role, password=PASSWORD).status_code == 200


def person(centre, role, name=None):
    add_user(centre, name or role, role)
    browser = Browser()
    assert browser.log_in(name or role).status_code == 302
    return browser


def scoped_token(centre, *scopes, name=None, **more):
    return as_admin(centre, "POST", "tokens", name=name or "-".join(scopes), scopes=scopes, **more).json()["token"]


def audited(centre, *fields, **query):
    """Oldest first."""
    entries = centre.admin.get("/api/v1/audit", query).json()["entries"]
    return [tuple(entry[field] for field in fields) for entry in reversed(entries)]
