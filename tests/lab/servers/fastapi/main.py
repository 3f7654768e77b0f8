"""A FastAPI service whose plain `def` endpoints share a pool of four threads."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio.to_thread
from fastapi import FastAPI, WebSocket


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    anyio.to_thread.current_default_thread_limiter().total_tokens = 4
    yield


app = FastAPI(lifespan=lifespan)


@app.get("/")
def work() -> None:
    """Holds a thread, as a call to a database does."""
    time.sleep(0.8)


@app.get("/ping")
@app.get("/healthz")
def ping() -> None:
    """Needs a thread, and does no work."""


@app.websocket("/socket")
async def socket(connection: WebSocket) -> None:
    """Holds no thread."""
    await connection.accept()
    async for _ in connection.iter_text():
        pass
