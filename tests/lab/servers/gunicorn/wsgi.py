"""Holds a worker, as a call to a database does."""

import time
from wsgiref.types import StartResponse, WSGIEnvironment


def application(environ: WSGIEnvironment, start_response: StartResponse) -> list[bytes]:
    time.sleep(600 if environ["PATH_INFO"] == "/hang" else 0.8)
    start_response("200 OK", [("Content-Length", "2")])
    return [b"ok"]
