"""Clients of any OpenAI-compatible server. They import little, and parse only after the clock has stopped."""

import json
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from time import perf_counter
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from maskwright_bench.errors import BenchmarkError

SILENT_SECONDS = 600  # after which a server is given up on

Chunks = list[tuple[float, bytes]]  # Each with the seconds since the request was sent.


class Reply(NamedTuple):
    text: str  # With the arguments of any tool calls.
    seconds: float
    first_token_seconds: float | None
    prompt_tokens: int | None


@dataclass(frozen=True)
class Endpoint:
    url: str  # Such as http://127.0.0.1:8000/v1.
    key: str = field(default="", repr=False)

    def models(self) -> list[dict[str, Any]]:
        try:
            return list(json.loads(b"".join(data for _, data in self._ask("models", None)))["data"])
        except (ValueError, KeyError, TypeError) as error:
            raise BenchmarkError(f"{self.url}/models gave no list of models; the URL should end in /v1") from error

    def chat(self, bodies: Sequence[dict[str, Any]], concurrency: int) -> tuple[float, list[Reply]]:
        """The seconds for all, and the replies. A client sends its next body as soon as its last is answered."""
        encoded = [json.dumps(body).encode() for body in bodies]
        with ThreadPoolExecutor(concurrency) as clients:
            began = perf_counter()
            answers = list(clients.map(lambda body: self._ask("chat/completions", body), encoded))
            seconds = perf_counter() - began
        return seconds, list(map(_reply, answers))

    def _ask(self, route: str, body: bytes | None) -> Chunks:
        """On a new connection, since some servers drop theirs after a stream without saying so."""
        headers = {"content-type": "application/json"} | ({"authorization": f"Bearer {self.key}"} if self.key else {})
        parts = urlsplit(self.url)
        kind = HTTPSConnection if parts.scheme == "https" else HTTPConnection
        try:
            with closing(kind(parts.netloc, timeout=SILENT_SECONDS)) as connection:
                sent = perf_counter()
                connection.request("POST" if body else "GET", f"{parts.path.rstrip('/')}/{route}", body, headers)
                response = connection.getresponse()
                if response.status != 200:
                    said = response.read(500).decode(errors="replace")
                    raise BenchmarkError(f"{self.url} answered {response.status}: {said!r}")
                return [(perf_counter() - sent, data) for data in iter(lambda: response.read1(1 << 16), b"")]
        except (OSError, HTTPException) as error:
            raise BenchmarkError(f"{self.url} did not answer: {error}") from error


def chat_body(model: str, system: str, text: str, schema: object, max_tokens: int, stream: bool) -> dict[str, Any]:
    body = {
        "model": model,
        "messages": [{"role": "system", "content": system}, {"role": "user", "content": text}],
        "max_tokens": max_tokens,
        "temperature": 0,
    }
    if schema is not None:
        body["response_format"] = {"type": "json_schema", "json_schema": {"name": "record", "schema": schema}}
    return body | ({"stream": True, "stream_options": {"include_usage": True}} if stream else {})


def _reply(chunks: Chunks) -> Reply:
    pieces, first, prompt_tokens = [], None, None
    for seconds, event in _events(chunks):
        if error := event.get("error"):
            raise BenchmarkError(f"the server answered: {error!r}")
        prompt_tokens = (event.get("usage") or {}).get("prompt_tokens", prompt_tokens)
        for choice in event["choices"]:
            message = choice.get("message") or choice["delta"]
            calls = (call["function"].get("arguments", "") for call in message.get("tool_calls") or ())
            if piece := "".join([message.get("content") or "", *calls]):
                pieces.append(piece)
                first = first or seconds
    return Reply("".join(pieces), chunks[-1][0], first, prompt_tokens)


def _events(chunks: Chunks) -> Iterator[tuple[float, dict[str, Any]]]:
    if chunks[0][1].startswith(b"{"):
        yield chunks[-1][0], json.loads(b"".join(data for _, data in chunks))
        return
    rest = b""
    for seconds, data in chunks:
        *lines, rest = (rest + data).split(b"\n")
        payloads = (line.removeprefix(b"data:").strip() for line in lines)
        yield from ((seconds, json.loads(payload)) for payload in payloads if payload.startswith(b"{"))
