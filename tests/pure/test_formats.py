import gzip
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml

from probes.errors import MeshglassError
from probes.mesh.foreign.fetch import fetch, shown_name
from probes.mesh.foreign.formats import MAX_FOREIGN_BYTES, load, recognise
from probes.mesh.foreign.names import as_name
from probes.mesh.foreign.translate import File, Files, translate
from probes.mesh.merge import merged
from probes.mesh.reader import parse_mesh
from tests.maddash_files import ENDS, check, maddash_yaml, translated


@contextmanager
def served(pages):
    """`pages` maps a path to a text, or to (status, headers, body), and may change. Gives the URL and the requests."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            page = pages.get(self.path, (404, {}, b""))
            status, headers, body = (200, {}, page.encode()) if isinstance(page, str) else page
            self.send_response(status)
            for header in ({"Content-Length": len(body)} | headers).items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", asked
        finally:
            server.shutdown()


@pytest.mark.parametrize(
    ("text", "form"),
    [
        ('{"addresses": {}, "hosts": {}, "tests": {}, "tasks": {}}', "psconfig"),
        ('# ours\n\n{"addresses": {},\n\t"tasks": {},\n}', "psconfig"),
        ("addresses: {}\nhosts: {}\ntasks: {}\n", "psconfig"),
        ('{"organizations": []}', "meshconfig"),
        ('[{"tests": [{"members": {}}]}]', "meshconfig"),
        ("groups:\nchecks:\ngrids:\n", "maddash"),
        ("reports: []", "maddash"),
        ('{"grids": {"a": {"check": {}}}}', "maddash-agent"),
        ('{"remotes": []}', "maddash-agent"),
        ("hosts: {a: 192.0.2.1}\ngroups: {}\n", None),
        ('{"hosts": {"tasks": "192.0.2.1"}}', None),
        ("", None),
    ],
)
def test_the_format_is_told_from_the_content(text, form):
    assert (recognise(text, "file") or [None])[0] == form


BOMB = "groups:\n  a0: &a0 [x, x]\n" + "".join(f"  a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 9))


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ('{"tasks": {\n"a" 1}}', "not valid JSON at line 2, column 5"),
        ('{"tasks": ' + "[" * 50 + "]" * 50 + "}", "past the limit of 40 levels"),
        ('{"tasks": ' + "[" * 100_000, "past the limit of 40 levels"),
        ('{"tasks": [' + "0," * 1_000_001 + "0]}", "1,000,000 values"),
        ('{"tasks": "' + "x" * MAX_FOREIGN_BYTES + '"}', "larger than the limit"),
        (BOMB, "past the limit of 20 levels or 1,000,000 values"),
        ("groups: !!python/object/apply:os.getcwd []", "not valid YAML at line 1"),
        ('// ours\n{"tasks": {/* a\nb */ "a" 1}}', "not valid JSON at line 3, column 10"),
        (f"x: &a {'y' * 100_000}\ngroups: [{'*a, ' * 1000}]", "1,000,000 values"),
    ],
    ids=lambda value: value[:20],
)
def test_what_is_broken_or_past_a_limit_is_refused_with_its_cause(text, problem):
    with pytest.raises(MeshglassError, match=problem):
        load(text, "file")


def test_json_may_have_comments_and_trailing_commas():
    text = '// ours\n/* "x" */ {"tasks": {"a": "http://x/#,]\\"", // it\'s "so\n "b": [1e3, # one\n],},}\n'

    assert recognise(text, "file") == ("psconfig", {"tasks": {"a": 'http://x/#,]"', "b": [1000.0]}})
    with pytest.raises(MeshglassError, match="Start a comment with #"):
        translate(Files([File("mesh.json", '// ours\n{"hosts": {"a": "192.0.2.1"}}')]))


def test_yaml_keeps_as_text_what_is_no_plain_number_or_flag():
    words = ["no", "0123", "1.10", "2001:10:20:30:40:50:1:2", "2020-13-45", "1e3", ".5"]

    assert load(f"a: [{', '.join(words)}, True, 12, 0.5, ~]", "file") == {"a": [*words, True, 12, 0.5, None]}


@pytest.mark.parametrize(
    "text", ['{"groups": {"a": [], "a": [], "#": 1, "#": 2}}', "x: &x {b: []}\ngroups: {<<: *x, b: [], a: [], a: []}"]
)
def test_a_key_that_is_given_twice_is_named(text):
    assert translate(Files([File("f", text)])).warnings[-1].endswith("only the last counts: a")


def test_text_that_no_database_can_hold_is_replaced_or_refused():
    made = translated(maddash_yaml(check(f"check_loss.pl {ENDS} -r 60 -w 1 -c 2", description="a\0b\ud800")))

    assert made.reading.mesh.maddash.grids["G"].checks[0].description == "a\ufffdb\ufffd"
    with pytest.raises(MeshglassError, match="control character"):
        parse_mesh(made.text.replace("\ufffd", "\\0"))


def test_names_are_stable_distinct_and_fit_for_a_url():
    one, other = as_name("x" * 200 + "a"), as_name("x" * 200 + "b")

    assert one != other
    assert (len(one), one) == (90, as_name("x" * 200 + "a"))
    assert [as_name("a/b\n c", ["a_b c"]), as_name("..")] == ["a_b c-2", "unnamed"]


def test_a_fetch_stays_on_the_server_that_was_named():
    with served({"/": "theirs"}) as (elsewhere, asked_there):
        pages = {"/a": (302, {"Location": "/b"}, b""), "/b": "ours", "/c": (302, {"Location": elsewhere}, b"")}
        with served(pages | {"/loop": (302, {"Location": "/loop"}, b"")}) as (url, _):
            assert fetch(f"{url}/a", 100) == "ours"
            for path, problem in (("c", "another server"), ("loop", "more than 3 times"), ("none", "answered 404")):
                with pytest.raises(MeshglassError, match=problem):
                    fetch(f"{url}/{path}", 100)
    assert asked_there == []


def test_a_fetch_is_bounded_once_unpacked_and_whole():
    packed = (200, {"Content-Encoding": "gzip"}, gzip.compress(b" " * 5000))
    with served({"/packed": packed, "/cut": (200, {"Content-Length": 99}, b"hosts:")}) as (url, _):
        assert len(fetch(f"{url}/packed", 5000)) == 5000
        with pytest.raises(MeshglassError, match="limit of 4,999 bytes"):
            fetch(f"{url}/packed", 4999)
        with pytest.raises(MeshglassError, match="cannot fetch"):
            fetch(f"{url}/cut", 5000)


def test_a_url_is_shown_without_its_secrets():
    assert shown_name("https://me:secret@example.net/a@b.json?key=secret") == "https://example.net/a@b.json"


def test_edits_carry_over_to_a_new_version():
    base = {"hosts": {"a": {"label": "A"}, "b": {"label": "B"}, "c": {"label": "C"}, "d": {"label": "D"}}}
    edited = "# ours\nhosts:\n  a: {label: Mine}\n  b: {label: Mine}\n  c: {label: C, site: S}\n  e: {label: E}\n"
    new = {"hosts": {"a": {"label": "Theirs"}, "c": {"label": "Theirs"}, "d": {"label": "D"}, "f": {"label": "F"}}}

    text = merged(json.dumps(base), edited, json.dumps(new))

    assert text.startswith("# ours\n")
    assert yaml.safe_load(text)["hosts"] == {
        "a": {"label": "Mine"},
        "c": {"label": "Theirs", "site": "S"},
        "e": {"label": "E"},
        "f": {"label": "F"},
    }
