"""A turn as the events of OpenAI's Responses API. The last of them holds the whole response."""

import time
import uuid
from collections.abc import Iterator
from contextlib import aclosing
from dataclasses import dataclass, field
from itertools import count
from typing import Any, Literal

from maskwright.api.protocol.body import Events
from maskwright.api.protocol.choices import extras
from maskwright.api.protocol.logprobs import scored
from maskwright.chat import Arguments, CallStart, Piece, Reply, Scores, Thought, Turn

_Json = dict[str, Any]
_Kind = Literal["reasoning", "message", "function_call"]

_ID_PREFIXES = {"reasoning": "rs", "message": "msg", "function_call": "fc"}
_TEXT_EVENTS = {"reasoning": "reasoning_text", "message": "output_text", "function_call": "function_call_arguments"}


@dataclass(slots=True)
class _Item:
    kind: _Kind
    id: str
    call: CallStart | None
    deltas: list[str] = field(default_factory=list)
    logprobs: list[_Json] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "".join(self.deltas)

    def part(self) -> _Json:
        if self.kind == "reasoning":
            return {"type": "reasoning_text", "text": self.text}
        return {"type": "output_text", "text": self.text, "annotations": [], "logprobs": list(self.logprobs)}

    def json(self, status: str) -> _Json:
        item = {"id": self.id, "type": self.kind, "status": status}
        if self.call:
            return item | {"call_id": self.call.id, "name": self.call.name, "arguments": self.text}
        own: _Json = {"summary": []} if self.kind == "reasoning" else {"role": "assistant"}
        return item | own | {"content": [] if status == "in_progress" else [self.part()]}


class ResponseWriter:
    ENDINGS = ("response.completed", "response.incomplete")

    def __init__(self, turn: Turn, settings: _Json) -> None:
        self._turn = turn
        self._response = {
            "id": f"resp_{uuid.uuid4().hex}",
            "object": "response",
            "created_at": int(time.time()),
            "status": "in_progress",
            "error": None,
            "incomplete_details": None,
            "output": [],
            "usage": None,
        } | settings
        self._numbers = count()
        self._output: list[_Json] = []  # The finished items.
        self._item: _Item | None = None
        self._scored: list[_Json] = []  # These go out with the next text.

    async def events(self) -> Events:
        yield self._event("created", response=self._response)
        yield self._event("in_progress", response=self._response)
        async with aclosing(self._turn.stream()) as pieces:
            async for piece in pieces:
                for event in self._end(piece) if isinstance(piece, Reply) else self._write(piece):
                    yield event

    def _write(self, piece: Piece) -> Iterator[_Json]:
        match piece:
            case str():
                yield from self._extend("message", piece)
            case Thought(text):
                yield from self._extend("reasoning", text)
            case CallStart():
                yield from self._open("function_call", piece)
            case Arguments(text):
                yield from self._extend("function_call", text)
            case Scores(tokens, logprobs):
                self._scored += scored(self._turn.engine, tokens, logprobs)

    def _extend(self, kind: _Kind, text: str) -> Iterator[_Json]:
        if self._item is None or self._item.kind != kind:
            yield from self._open(kind)
        assert self._item
        logprobs, self._scored = self._scored, []
        self._item.deltas.append(text)
        self._item.logprobs += logprobs
        yield self._text_event(self._item, "delta", logprobs, delta=text)

    def _open(self, kind: _Kind, call: CallStart | None = None) -> Iterator[_Json]:
        yield from self._close("completed")
        item = self._item = _Item(kind, f"{_ID_PREFIXES[kind]}_{uuid.uuid4().hex}", call)
        yield self._event("output_item.added", output_index=len(self._output), item=item.json("in_progress"))
        if not call:
            yield self._item_event(item, "content_part.added", part=item.part())

    def _close(self, status: str) -> Iterator[_Json]:
        item, self._item = self._item, None
        if item is None:
            return
        if item.call:
            yield self._text_event(item, "done", [], name=item.call.name, arguments=item.text)
        else:
            yield self._text_event(item, "done", item.logprobs, text=item.text)
            yield self._item_event(item, "content_part.done", part=item.part())
        yield self._event("output_item.done", output_index=len(self._output), item=item.json(status))
        self._output.append(item.json(status))

    def _end(self, reply: Reply) -> Iterator[_Json]:
        status = "completed" if reply.finish_reason == "stop" else "incomplete"
        if status == "completed" and not reply.text and not reply.calls:
            yield from self._open("message")
        yield from self._close(status)
        outcome = {
            "status": status,
            "incomplete_details": None if status == "completed" else {"reason": "max_output_tokens"},
            "output": self._output,
            "usage": {
                "input_tokens": reply.prompt_tokens,
                "input_tokens_details": {"cached_tokens": reply.cached_tokens, "cache_write_tokens": 0},
                "output_tokens": reply.completion_tokens,
                "output_tokens_details": {"reasoning_tokens": reply.reasoning_tokens},
                "total_tokens": reply.prompt_tokens + reply.completion_tokens,
            },
        }
        yield self._event(status, response=self._response | outcome | extras(reply))

    def _text_event(self, item: _Item, phase: str, logprobs: list[_Json], **members: object) -> _Json:
        scores = {"logprobs": logprobs} if item.kind == "message" else {}
        return self._item_event(item, f"{_TEXT_EVENTS[item.kind]}.{phase}", **members) | scores

    def _item_event(self, item: _Item, name: str, /, **members: object) -> _Json:
        part = {} if item.call else {"content_index": 0}
        return self._event(name, item_id=item.id, output_index=len(self._output), **members) | part

    def _event(self, name: str, /, **members: object) -> _Json:
        return {"type": f"response.{name}", "sequence_number": next(self._numbers), **members}
