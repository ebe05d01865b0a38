"""Running an extraction's rows: a document in, its lines out. Nothing here touches a file."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from maskwright.extract.answers import Answer, Ask, require_text
from maskwright.extract.chunks import Chunk, split
from maskwright.extract.job import Outcome, Status
from maskwright.extract.lines import error_line, record_line
from maskwright.extract.prompt import Template
from maskwright.extract.review import evidence
from maskwright.failures import Failure

MIN_CHUNK = 200  # characters; if this much does not fit, the rest of the prompt is at fault
CHARACTERS_A_TOKEN = 2  # A first chunk of English then fills about half the context. One that overflows is split again.
CHUNKS_AT_ONCE = 64  # of one document

_Part = tuple[Chunk, Answer | Failure]


@dataclass(slots=True)
class Document:
    spelled_id: str
    location: str
    text: str
    pages: Sequence[int] = ()


@dataclass(frozen=True, slots=True)
class Asking:
    """How each document is put to the model."""

    ask: Ask
    template: Template
    context_length: int
    chunk: bool = False  # Split what does not fit.
    chunk_size: int | None = None  # Split what is longer.
    evidence_schema: Any = None  # The JSON Schema, if records are to carry evidence.

    async def outcome(self, document: Document) -> Outcome:
        whole = Chunk(0, len(document.text))
        try:
            text = require_text(document.text)
            if self.chunk_size and len(text) > self.chunk_size:
                parts = await self._gather(text, split(text, whole, self.chunk_size))
            else:
                parts = await self._parts(text, whole)
            if all(_overflows(result) for _, result in parts):
                del parts[1:]
                parts[0] = whole, parts[0][1]
            return self._outcome(document, parts, is_split=parts[0][0] != whole)
        except Failure as failure:
            return failed(document, failure)
        except Exception as error:  # Even a fault of ours costs only its own row.
            fault = Failure("internal_error", f"The row raised {type(error).__name__}.")
            fault.__cause__ = error
            return failed(document, fault)

    async def _parts(self, text: str, chunk: Chunk) -> list[_Part]:
        size = chunk.end - chunk.start
        try:
            return [(chunk, await self.ask(self.template.frame(text[chunk.start : chunk.end])))]
        except Failure as failure:
            if not (self.chunk and _overflows(failure) and size > MIN_CHUNK):
                return [(chunk, failure)]
        return await self._gather(
            text, split(text, chunk, min(size * 2 // 3, CHARACTERS_A_TOKEN * self.context_length))
        )

    async def _gather(self, text: str, chunks: Iterable[Chunk]) -> list[_Part]:
        slots = asyncio.Semaphore(CHUNKS_AT_ONCE)

        async def run(chunk: Chunk) -> list[_Part]:
            async with slots:
                return [] if text[chunk.start : chunk.end].isspace() else await self._parts(text, chunk)

        return [part for parts in await asyncio.gather(*map(run, chunks)) for part in parts]

    def _outcome(self, document: Document, parts: list[_Part], *, is_split: bool) -> Outcome:
        records, errors, failures, closed = [], [], [], False
        for index, (chunk, result) in enumerate(parts):
            notes: dict[str, object] = {"chunk": index, "start": chunk.start, "end": chunk.end} if is_split else {}
            if isinstance(result, Failure):
                errors.append(error_line(document.spelled_id, document.location, result, notes))
                failures.append(result)
                continue
            if result.closed is not None:
                notes["closed"], closed = result.closed, True
            if self.evidence_schema is not None:
                notes["evidence"] = evidence(
                    result.text,
                    document.text[chunk.start : chunk.end],
                    schema=self.evidence_schema,
                    tokens=result.tokens,
                    logprobs=result.logprobs,
                    pages=document.pages,
                    offset=chunk.start,
                )
            records.append(record_line(document.spelled_id, result.text, notes))
        if not failures:
            return Outcome(b"".join(records), b"", Status.CUT if closed else Status.DONE, closed or is_split)
        outcome = Outcome.failed(b"".join(errors), max(failures, key=lambda failure: failure.retryable))
        if records:
            outcome.records, outcome.cause = b"".join(records), ""
        return outcome


def failed(document: Document, failure: Failure) -> Outcome:
    return Outcome.failed(error_line(document.spelled_id, document.location, failure, {}), failure)


def _overflows(result: Answer | Failure) -> bool:
    return isinstance(result, Failure) and result.code == "context_length_exceeded"
