"""The outermost layer: every request gets an id, an answer whatever is raised, and an entry when it ends."""

import asyncio
import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from http import HTTPMethod
from time import perf_counter

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from maskwright.api.errors import as_failure, error_response
from maskwright.api.transport import last_frames
from maskwright.engine import Engine
from maskwright.failures import Failure
from maskwright.telemetry import Trace, tracing
from maskwright.telemetry.records import Recorder

_PROBES = ("/health", "/metrics")
_FAREWELL_SECONDS = 5  # for a client that has stopped reading

_log = logging.getLogger(__name__)


class Observer:
    """`names` leads from each name that a request may use to the model's own, and `engines` from those."""

    def __init__(
        self,
        app: ASGIApp,
        names: Mapping[str, str],
        engines: Mapping[str, Engine],
        listeners: Sequence[Callable[[Trace], None]],
        recorder: Recorder | None,
    ) -> None:
        self._app = app
        self._names = names
        self._engines = engines
        self._listeners = listeners
        self._recorder = recorder

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers = Headers(scope=scope)
        trace = Trace(
            method=scope["method"] if scope["method"] in HTTPMethod.__members__ else "_OTHER",
            client_id=headers.get("x-request-id") or headers.get("x-client-request-id", ""),
            parent={name: headers[name] for name in ("traceparent", "tracestate") if name in headers},
        )
        with tracing(trace):
            await self._answer(trace, scope, receive, send)
            trace.ended = perf_counter()
            trace.model = self._names.get(trace.model, "")
            trace.route = getattr(scope.get("route"), "path", "")
            if trace.failure or trace.route not in _PROBES:
                await self._report(trace)
        # A traceback's frames refer to the trace. Left as a cycle, its body would wait for a full collection.
        trace.body = b""
        return None

    async def _answer(self, trace: Trace, scope: Scope, receive: Receive, send: Send) -> None:
        finished = False

        async def marked(message: Message) -> None:
            nonlocal finished
            if message["type"] == "http.response.start":
                trace.status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", trace.id.encode())]
            else:
                finished = not message.get("more_body")
            await send(message)

        try:
            await self._app(scope, receive, marked)
        except Exception as error:
            if finished and isinstance(error, Failure):  # The client had all of it, and only then left.
                return
            trace.failure = as_failure(error)
            if trace.failure.code == "engine_fault" and not self._engines[self._names[trace.model]].healthy:
                trace.failure.retryable, trace.failure.hint = False, "Restart the server; its log has the traceback."
            with suppress(OSError):  # which a timeout is
                async with asyncio.timeout(_FAREWELL_SECONDS):
                    if not trace.status:
                        await error_response(trace.failure)(scope, receive, marked)
                    elif not finished:
                        await marked({"type": "http.response.body", "body": last_frames(trace.failure).encode()})

    async def _report(self, trace: Trace) -> None:
        try:
            for listener in self._listeners:
                listener(trace)
            if self._recorder:
                await asyncio.to_thread(self._recorder.write, trace)
        except Exception:
            _log.exception("The request was not fully reported")
