"""Large answers that pages ask for again and again: compressed, and not sent twice."""

import gzip
import hashlib

import msgspec
from django.http import HttpRequest, HttpResponse, HttpResponseNotModified

Encoded = tuple[str, bytes, bytes]  # an ETag, the body, and the body compressed


def encode(content: object) -> Encoded:
    body = msgspec.json.encode(content)
    return f'W/"{hashlib.blake2b(body, digest_size=12).hexdigest()}"', body, gzip.compress(body, 3)


def send(request: HttpRequest, encoded: Encoded) -> HttpResponse:
    etag, plain, compressed = encoded
    headers = {"ETag": etag, "Cache-Control": "private, no-cache", "Vary": "Accept-Encoding"}
    if request.headers.get("If-None-Match") == etag:
        return HttpResponseNotModified(headers=headers)
    if "gzip" in request.headers.get("Accept-Encoding", ""):
        return HttpResponse(compressed, "application/json", headers=headers | {"Content-Encoding": "gzip"})
    return HttpResponse(plain, "application/json", headers=headers)
