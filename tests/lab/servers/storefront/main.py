"""The outer service of the call chain, with FastAPI's usual pool of 40 threads."""

import os
import threading
import urllib.request

from fastapi import FastAPI
from starvation import instrument

app = FastAPI()
instrument(app)
working = threading.Event()
working.set()


@app.get("/")
def product() -> None:
    """Holds a thread while the inventory answers."""
    working.wait()
    with urllib.request.urlopen(os.environ["INVENTORY_URL"] + "/stock", timeout=30) as answer:
        answer.read()


@app.get("/cheap")
@app.get("/healthz")
def static_page() -> None:
    """Needs a thread, and no database."""


@app.get("/hang")
async def hang() -> None:
    """From now on, no request for a product returns."""
    working.clear()
