import pytest
from gunicorn.config import Config
from gunicorn.http import RequestParser
from gunicorn.http.errors import InvalidHeader

import meshglass.gunicorn_config  # noqa: F401


def parsed(*headers):
    text = "\r\n".join(["PUT /ingest/pscheduler HTTP/1.1", "Host: localhost", "Content-Length: 2", *headers, "", "{}"])
    return next(RequestParser(Config(), iter([text.encode()]), ("127.0.0.1", 1)))


def test_content_type_may_come_twice_as_pschedulers_archiver_sends_it():
    assert parsed("content-type: application/json", "Content-Type: application/json").body.read() == b"{}"


@pytest.mark.parametrize("header", ["Host: other", "Content-Length: 0"])
def test_what_routes_or_frames_a_request_may_not(header):
    with pytest.raises(InvalidHeader):
        parsed(header)
