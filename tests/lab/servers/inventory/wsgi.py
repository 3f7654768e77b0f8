"""The inner service of the call chain. Each thread keeps one connection to PostgreSQL."""

import threading
from pathlib import Path
from wsgiref.types import StartResponse, WSGIEnvironment

from pg8000.native import Connection

# A file, so that every worker of the pod sees it.
HUNG = Path("/tmp/hung")
local = threading.local()


def read_stock() -> None:
    if HUNG.exists():
        threading.Event().wait()
    if not hasattr(local, "database"):
        local.database = Connection("postgres", host="postgres", ssl_context=False)
    local.database.run("SELECT amount, pg_sleep(0.5) FROM stock")


def application(environ: WSGIEnvironment, start_response: StartResponse) -> list[bytes]:
    handler = {"/stock": read_stock, "/hang": HUNG.touch}.get(environ["PATH_INFO"])
    if handler:
        handler()
    start_response("200 OK" if handler else "404 Not Found", [("Content-Length", "2")])
    return [b"ok"]
