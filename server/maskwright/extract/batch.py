"""An OpenAI Batch file as a job."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable, Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from maskwright import telemetry
from maskwright.api.errors import as_failure, error_body
from maskwright.api.service import Service
from maskwright.api.transport import parse_json
from maskwright.chat import Schema
from maskwright.extract.host import Host
from maskwright.extract.inputs.reading import MAX_BAD_START
from maskwright.extract.inputs.rows import reading
from maskwright.extract.inputs.text import open_text
from maskwright.extract.job import Job, Outcome, Runner, SeenIds, Status, Summary, Task, digest, json_line, to_json
from maskwright.extract.remote import RemoteModel
from maskwright.failures import Failure
from maskwright_grammars import json_schema

_CONSTRAINING = ("response_format", "text", "tools", "structured_outputs", "guided_", "regex", "ebnf", "contract")


@dataclass(slots=True)
class Line:
    id: str
    custom_id: str
    url: str
    body: dict[str, Any]


Tasks = Iterator[Task[Line] | Task[Outcome]]
_Post = Callable[[str, object], Awaitable[Any]]


@contextmanager
def open_batch(source: str) -> Iterator[Tasks]:
    """The lines, read as needed. A file that begins with no request is refused at once."""
    with closing(SeenIds()) as seen, closing(_tasks(source, seen)) as tasks:
        head: list[Task[Line] | Task[Outcome]] = []
        first = ""
        for task in islice(tasks, MAX_BAD_START):
            head.append(task)
            if isinstance(task.row, Line):
                break
            first = first or f" {json.loads(task.row.errors)['error']['message']}"
        else:
            raise Failure("invalid_batch_line", f"{source} holds no batch request.{first}")
        yield chain(head, tasks)


def run_batch(
    job: Job,
    host: Host,
    tasks: Tasks,
    source: str,
    *,
    contracts: dict[str, Schema],
    retry_failed: bool,
    progress: Callable[[int], object],
) -> Summary:
    def start() -> Runner[Line]:
        model = host.model
        post = (
            model.client.post if isinstance(model, RemoteModel) else Service({host.name: model.chat}, contracts).handle
        )
        return partial(host.pipeline.drain, partial(_outcome, post, host.name))

    known = digest(to_json({name: json_schema(contract) for name, contract in contracts.items()})).hex()
    settings = {"command": "batch", "model": host.identity, "--contracts": known}
    return job.run(tasks, start, source=source, settings=settings, retry_failed=retry_failed, progress=progress)


def _tasks(source: str, seen: SeenIds) -> Generator[Task[Line] | Task[Outcome], None, None]:
    with reading(source), open_text(Path(source), None) as (_, text):
        for number, raw in enumerate(text, 1):
            if not (content := raw.lstrip("\ufeff").strip()):
                continue
            location, custom_id = f"line {number}", None
            try:
                request = _parse(content, location)
                custom_id = request["custom_id"]
                _check(request, location)
                if repeat := seen.repeat(to_json(custom_id), location):
                    raise Failure(repeat.code, f"{location.capitalize()}: {repeat}")
            except Failure as failure:
                error = {"code": failure.code, "message": failure.message}
                yield Task.refused(_line(_id(digest(f"{location} {content}")), custom_id, None, error))
            else:
                key = digest(content)
                yield Task(key, "", Line(_id(key), custom_id, request["url"], request["body"]))


def _parse(content: str, location: str) -> dict[str, Any]:
    try:
        content.encode()
        request = parse_json(content)
    except UnicodeEncodeError as error:
        raise _invalid(location, "is not valid UTF-8") from error
    except (ValueError, RecursionError) as error:
        raise _invalid(location, f"is not valid JSON ({getattr(error, 'msg', error)})") from error
    if not isinstance(request, dict):
        raise _invalid(location, "is not a JSON object")
    if type(request.get("custom_id")) not in (str, int) or request["custom_id"] == "":
        raise _invalid(location, "needs a string as its `custom_id`")
    return request


def _check(request: dict[str, Any], location: str) -> None:
    if str(request.get("method", "POST")).upper() != "POST":
        raise _invalid(location, "needs POST as its `method`")
    if request.get("url") not in Service.URLS:
        raise _invalid(location, f"needs one of {', '.join(Service.URLS)} as its `url`")
    if not isinstance(request.get("body"), dict):
        raise _invalid(location, "needs an object as its `body`")


def _invalid(location: str, problem: str) -> Failure:
    return Failure("invalid_batch_line", f"{location.capitalize()} {problem}.")


async def _outcome(post: _Post, model: str, line: Line) -> Outcome:
    def response(status: int, body: object) -> bytes:
        return _line(line.id, line.custom_id, {"status_code": status, "request_id": trace.id, "body": body}, None)

    with telemetry.tracing(telemetry.Trace()) as trace:
        try:
            if line.body.get("stream"):
                raise Failure("unsupported_parameter", "A batch cannot stream.", param="stream")
            body = await post(line.url, line.body | {"model": model})
        except Exception as error:
            failure = as_failure(error)
            outcome = Outcome.failed(response(failure.status, error_body(failure)), failure)
            if failure.status == 400:  # The line's own fault, which says nothing of the lines after it.
                outcome.cause = ""
            return outcome
    return Outcome(response(200, body), status=Status.CUT if _is_cut(line.body, body) else Status.DONE)


def _is_cut(request: dict[str, Any], response: dict[str, Any]) -> bool:
    """Whether a constrained reply reached the token limit. Plain text that does so is what was asked for."""
    reasons = [response.get("status"), *(choice["finish_reason"] for choice in response.get("choices", ()))]
    constrained = any(value for key, value in request.items() if key.startswith(_CONSTRAINING))
    return constrained and ("length" in reasons or "incomplete" in reasons)


def _id(key: bytes) -> str:
    return f"batch_req_{key.hex()}"


def _line(line_id: str, custom_id: str | None, response: object, error: object) -> bytes:
    return json_line(to_json({"id": line_id, "custom_id": custom_id, "response": response, "error": error}))
