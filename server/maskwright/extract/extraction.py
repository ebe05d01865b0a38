"""An extraction as a job: rows into tasks, and finished lines into a table, a report and scores."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, fields
from functools import partial
from pathlib import Path
from typing import IO

from maskwright.chat import Schema
from maskwright.extract.answers import Decoding, checker, runs_user_code
from maskwright.extract.cluster import Cluster
from maskwright.extract.host import Host
from maskwright.extract.inputs import BadRow, Row
from maskwright.extract.job import Job, Outcome, Runner, SeenIds, Summary, Task, digest, to_json
from maskwright.extract.lines import ARRAY_SUFFIX, error_line, read_error, read_record, spell_id, write_array
from maskwright.extract.outcomes import Asking, Document, failed
from maskwright.extract.pipeline import Work
from maskwright.extract.prompt import Example, Template, preamble
from maskwright.extract.review import Accuracy, Failed, Gold, Reviewed, accuracy, evidence, write_report
from maskwright.extract.tables import Record, write_table
from maskwright.failures import Failure


@dataclass
class Extraction:
    """What to extract and how. Making one checks the schema and the examples."""

    schema: Schema
    decoding: Decoding = field(default_factory=Decoding)  # Records carry evidence if it is `scored`.
    template: Template = field(default_factory=lambda: Template("{text}"))
    instructions: str = ""
    examples: Sequence[Example] = ()
    chunk: bool = False
    chunk_size: int | None = None

    def __post_init__(self) -> None:
        self._checker = checker(self.schema)
        self._preamble = preamble(self.schema, self.instructions, self.examples, self.decoding.layout)

    def __reduce__(self) -> tuple[type[Extraction], tuple[object, ...]]:
        """A type goes as its adapter, whose forward references are resolved. They would not be on another machine."""
        schema, *rest = (getattr(self, each.name) for each in fields(self))
        return Extraction, (self._checker.adapter or schema, *rest)

    def run(
        self,
        job: Job,
        host: Host | Cluster,
        rows: Iterable[Row | BadRow],
        source: str,
        *,
        retry_failed: bool = False,
        sources: IO[bytes] | None = None,
        progress: Callable[[int], object] = lambda count: None,
    ) -> Summary:
        """`sources` is a scratch file in which to keep the documents for `write_report`."""
        with closing(SeenIds()) as seen:
            return job.run(
                self._tasks(rows, seen, sources),
                partial(self._start, host),
                source=source,
                settings=self._settings(host),
                limits=repr((self.decoding.max_tokens, self.decoding.on_length, self.chunk)),
                retry_failed=retry_failed,
                still_valid=self._still_valid if runs_user_code(self._checker) else lambda records: True,
                progress=progress,
            )

    def _settings(self, host: Host | Cluster) -> dict[str, str]:
        how = self.decoding
        prompt = [self.template.text, how.schema_in_prompt, *(message.content for message in self._preamble)]
        return {
            "schema": digest(to_json(self._checker.definition)).hex(),
            "model": host.identity,
            "prompt": digest(to_json(prompt)).hex(),
            "--temperature or --seed": f"{how.sampling.temperature} {how.sampling.seed}"
            if how.sampling.temperature
            else "",
            "--backend": how.backend,
            "--layout": how.layout,
            "--chunk-size": str(self.chunk_size or ""),
            "--evidence": "on" if how.scored else "",
        }

    def _tasks(
        self, rows: Iterable[Row | BadRow], seen: SeenIds, sources: IO[bytes] | None
    ) -> Iterator[Task[Document] | Task[Outcome]]:
        for row in rows:
            spelled = spell_id(row.id)
            if isinstance(row, BadRow):
                yield Task.refused(error_line(spelled, row.location, row.failure, {}))
            elif repeat := seen.repeat(spelled, row.location):
                yield Task.refused(error_line(spelled, row.location, repeat, {}))
            else:
                document = Document(spelled, row.location, self.template.document(row.columns), row.pages)
                if sources:
                    pickle.dump(document, sources)
                yield Task(digest(f"{spelled}\n{list(row.pages)}\n{document.text}"), row.location, document)

    def _start(self, host: Host | Cluster) -> Runner[Document]:
        if isinstance(host, Cluster):
            return host.start(self._bind, failed)
        return partial(host.pipeline.drain, self._bind(host))

    def _bind(self, host: Host) -> Work[Document, Outcome]:
        ask = host.pipeline.submit(host.model.bind(self.schema, self._preamble, self.decoding)).result()
        definition = self._checker.definition if self.decoding.scored else None
        return Asking(ask, self.template, host.model.context_length, self.chunk, self.chunk_size, definition).outcome

    def _still_valid(self, records: bytes) -> bool:
        """A validator may have changed since, which the schema's digest does not show."""
        try:
            for line in records.splitlines():
                self._checker.validate(read_record(line.decode())[1])
        except Failure:
            return False
        return True

    def write_table(self, job: Job) -> None:
        if job.output.suffix.lower() == ARRAY_SUFFIX:
            return job.publish(job.output, partial(write_array, job.lines()))
        columns: dict[str, type] = {"chunk": int, "start": int, "end": int} if self.chunk else {}
        columns |= {"closed": str} if self.decoding.on_length == "close" else {}
        columns |= {"evidence": str} if self.decoding.scored else {}
        records = (Record(*read_record(line)) for line in job.lines())
        try:
            job.publish(job.output, lambda path: write_table(path, self.schema, records, extra_columns=columns))
        except Failure as failure:
            if job.output.suffix.lower() != ".csv":
                state, other = f"{job.output}.state", job.output.with_suffix(".csv")
                failure.hint = f"The records are saved. To get them as CSV, rename {state} to {other}.state, and run"
                failure.hint += f" the command with -o {other}."
            raise

    def write_report(self, job: Job, path: Path, sources: IO[bytes], title: str, gold: Gold | None) -> None:
        def reviewed() -> Iterator[Reviewed]:
            sources.seek(0)
            document = Document("", "", "")
            for row_id, data, notes in map(read_record, job.lines()):
                while document.spelled_id != spell_id(row_id):  # Both are in input order, and an id has one document.
                    document = pickle.load(sources)
                start = notes.get("start", 0)
                text = document.text[start : notes.get("end")]
                found = notes.get("evidence") or evidence(
                    data, text, schema=self._checker.definition, pages=document.pages, offset=start
                )
                yield Reviewed(row_id, text, data, found, offset=start)

        errors = (Failed(*read_error(line)) for line in job.lines(errors=True))
        job.publish(path, lambda draft: write_report(draft, reviewed(), errors, title=title, gold=gold))


def score(job: Job, gold: Gold) -> Accuracy:
    return accuracy(((row_id, data) for row_id, data, _ in map(read_record, job.lines())), gold)
