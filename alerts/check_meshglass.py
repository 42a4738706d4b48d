#!/usr/bin/env python3
"""check_meshglass: a Nagios plugin for Meshglass. One file, on the standard library alone.

Usage: check_meshglass -u URL -g GRID [-s SOURCE] [-d DEST] [-w RANGE] [-c RANGE] [options]
       check_meshglass -u URL [-g GRID] --host HOST | --site SITE [options]
       check_meshglass -u URL --incidents [-g GRID] [--host HOST | --site SITE] [options]
       check_meshglass -u URL --incident ID | --self | --paths [options]
       check_meshglass -u URL --interfaces | --router ROUTER [--interface NAME] [options]

  -u, --url URL          the Meshglass server
  -g, --grid GRID        the grid; alone, all of its paths are checked
  -s, --source HOST      only paths from this host
  -d, --dest HOST        only paths to this host
      --host HOST        paths to and from this host; in every grid, unless -g is given
      --site SITE        likewise, for all hosts of a site
      --direction WAY    of the host's or site's paths: both (the default), in or out
      --paths            every path of every grid
      --incidents        all open incidents
      --incident ID      one incident; OK once it is resolved
      --interfaces       every polled interface of every router
      --router ROUTER    one router's interfaces
      --interface NAME   one of them, with its figures
      --self             Meshglass itself: beat, workers, agents, database, disk, notices
      --query QUERY      any of these as a percent-encoded query, as generated configuration has it
  -w, --warning RANGE    Nagios ranges, to use in place of the grid's own limits, in the
  -c, --critical RANGE   grid's unit: loss %, delay ms, throughput Mbit/s (write 800: for "below 800")
      --count-warning N  how many paths may be bad (warning or critical): 3, or 5% (default 0)
      --count-critical N how many paths may be critical (default 0)
      --missing STATE    the answer for failed, stale and never-measured paths:
                         unknown (the default), warning or critical
      --maintenance STATE   the answer for what is in maintenance: ok (the default), warning,
                            critical, unknown, or measured to ignore maintenance
      --acknowledged STATE  likewise, for acknowledged incidents (default measured)
      --token-file FILE  a file that holds a token, if reading needs one
      --ca-file FILE     certificates to trust in place of the system's
  -t, --timeout SECONDS  give up after this long (default 10)
  -V, --version
  -h, --help
"""

from __future__ import annotations

import getopt
import http.client
import re
import signal
import ssl
import sys
from pathlib import Path
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

VERSION = "0.1.0"
WORDS = ("OK", "WARNING", "CRITICAL", "UNKNOWN")
SHORT_NAMES = {"u": "url", "g": "grid", "s": "source", "d": "dest", "w": "warning", "c": "critical"}
SHORT_NAMES.update({"t": "timeout", "V": "version", "h": "help", "v": "verbose"})
QUERY_OPTIONS = (
    "source",
    "dest",
    "warning",
    "critical",
    "missing",
    "host",
    "site",
    "direction",
    "incident",
    "router",
    "interface",
    "count-warning",
    "count-critical",
    "maintenance",
    "acknowledged",
)
VALUE_OPTIONS = ("url", "grid", "token-file", "ca-file", "timeout", "query", *QUERY_OPTIONS)
CHECKS = ("paths", "incidents", "interfaces", "self")


class Unknown(Exception):
    pass


def read_options(argv: list[str]) -> dict[str, str]:
    # Not argparse: it exits 2, which reads as CRITICAL, and takes the range -5:5 for an option.
    long_names = [f"{name}=" for name in VALUE_OPTIONS] + ["version", "help", "verbose", *CHECKS]
    try:
        pairs, rest = getopt.gnu_getopt(argv, "u:g:s:d:w:c:t:Vhv", long_names)
    except getopt.GetoptError as error:
        raise Unknown(f"{error}; see --help") from error
    if rest:
        raise Unknown(f"unexpected argument '{rest[0]}'; see --help")
    for name in ("--host", "--site", "--incident", "--router", "--interface"):
        if len({value for flag, value in pairs if flag == name}) > 1:
            raise Unknown(f"give one {name}")
    return {SHORT_NAMES.get(flag[1:], flag[2:]): value for flag, value in pairs}


def read_token(path: str) -> str:
    try:
        data = Path(path).read_bytes()
    except OSError as error:
        raise Unknown(f"cannot read {path}: {error.strerror}") from error
    token = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", "replace").strip()
    if not re.fullmatch(r"[!-~]+", token):
        raise Unknown(f"{path} must hold one token and nothing else")
    return token


def set_deadline(text: str, url: str) -> None:
    """For the whole exchange: a socket's timeout would let a trickling server hold us for ever."""
    if not re.fullmatch(r"[0-9]{1,5}(\.[0-9]+)?", text) or not float(text):
        raise Unknown(f"the timeout '{text}' is not a number of seconds")

    def give_up(*_: object) -> None:
        raise Unknown(f"timed out after {text} s with no answer from {url}")

    signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, float(text))


def question(options: dict[str, str]) -> str:
    """The route below the server's URL."""
    if not options.get("url") or not options.keys() & {"grid", "host", "site", "incident", "router", "query", *CHECKS}:
        raise Unknown("both -u URL and -g GRID (or --host, --site, --incidents, --self) are needed; see --help")
    # An unset macro must not widen the check.
    if empty := [name for name in ("grid", "source", "dest", "host", "site", "query") if options.get(name) == ""]:
        raise Unknown(f"--{empty[0]} is empty")
    if len(checks := [name for name in CHECKS if name in options]) > 1:
        raise Unknown(f"--{checks[0]} and --{checks[1]} cannot be given together")
    query = dict(parse_qsl(options.get("query", ""), keep_blank_values=True))
    query.update(("check", name) for name in checks)
    query.update({name: value for name, value in options.items() if name in QUERY_OPTIONS})
    grid = f"/{quote(options['grid'], safe='', errors='surrogateescape')}" if "grid" in options else ""
    return f"/nagios{grid}?{urlencode(query, errors='surrogateescape')}"


def ask(options: dict[str, str]) -> tuple[int, str]:
    route = question(options)
    url = urlsplit(options["url"])
    if url.scheme not in ("http", "https") or not url.hostname or url.username:
        raise Unknown("-u must be a URL like https://meshglass.example.net")
    set_deadline(options.get("timeout", "10"), options["url"])
    headers = {"Authorization": f"Bearer {read_token(options['token-file'])}"} if "token-file" in options else {}
    try:
        if url.scheme == "https":
            trust = ssl.create_default_context(cafile=options.get("ca-file"))
            connection: http.client.HTTPConnection = http.client.HTTPSConnection(url.netloc, context=trust)
        else:
            connection = http.client.HTTPConnection(url.netloc)
        connection.request("GET", url.path.rstrip("/") + route, headers=headers)
        response = connection.getresponse()
        text = response.read(16384).decode("utf-8", "replace")
    except (OSError, http.client.HTTPException) as error:
        raise Unknown(f"cannot reach {options['url']}: {getattr(error, 'strerror', None) or error}") from error
    answer = re.match(rf"MESHGLASS ({'|'.join(WORDS)}) - ", text)
    if answer is None or not text.endswith("\n"):
        raise Unknown(f"{options['url']} answered {response.status} {response.reason}, not with a Meshglass check")
    return WORDS.index(answer[1]), text


def main(argv: list[str]) -> int:
    try:
        options = read_options(argv)
        if "help" in options or "version" in options:
            print(__doc__ if "help" in options else f"check_meshglass {VERSION}")
            return 0
        status, text = ask(options)
    except Exception as error:  # a traceback would exit 1, which reads as WARNING
        reason = str(error) if isinstance(error, Unknown) else repr(error)
        status, text = 3, f"MESHGLASS UNKNOWN - {' '.join(reason.replace('|', '¦').split())}\n"
    signal.setitimer(signal.ITIMER_REAL, 0)
    sys.stdout.buffer.write(text.encode("utf-8", "replace"))
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
