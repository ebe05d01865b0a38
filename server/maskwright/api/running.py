"""The server's life: serving, and draining on a signal."""

import signal
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import uvicorn
from starlette.types import ASGIApp

from maskwright.api.access import bind

_GRACE_SECONDS = 10  # after the last request's own time limit
# Longer than clients and proxies keep an idle connection, or one may send a request just as the server closes it.
_IDLE_SECONDS = 120


def run(app: ASGIApp, listener: socket.socket, request_seconds: int, on_ready: Callable[[], None]) -> None:
    """Until SIGTERM or SIGINT, and then until the requests that were admitted have ended."""
    server = _server(app, request_seconds + _GRACE_SECONDS)
    # Once it has drained, uvicorn raises the signal again. The default handler would end the process uncleanly.
    previous = signal.signal(signal.SIGTERM, server.handle_exit)
    try:
        listener.listen()
        on_ready()
        server.run([listener])
    finally:
        signal.signal(signal.SIGTERM, previous)


@contextmanager
def in_background(app: ASGIApp) -> Iterator[int]:
    """Serve from a thread, on the free loopback port that it gives."""
    server = _server(app, _GRACE_SECONDS)
    with bind("127.0.0.1", 0) as listener:
        listener.listen()
        port: int = listener.getsockname()[1]
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield port
        finally:
            server.should_exit = True
            thread.join()


def _server(app: ASGIApp, drain_seconds: int) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        timeout_keep_alive=_IDLE_SECONDS,
        timeout_graceful_shutdown=drain_seconds,
    )
    return uvicorn.Server(config)
