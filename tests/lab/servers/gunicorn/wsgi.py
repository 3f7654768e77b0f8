"""Holds a worker, as a call to a database does."""

import time
from wsgiref.types import StartResponse, WSGIEnvironment


def application(environ: WSGIEnvironment, start_response: StartResponse) -> list[bytes]:
    seconds = {"/": 0.8, "/hang": 600, "/healthz": 0}.get(environ["PATH_INFO"])
    time.sleep(seconds or 0)
    start_response("404 Not Found" if seconds is None else "200 OK", [("Content-Length", "2")])
    return [b"ok"]
