"""Builds the graph of everything that a schema can reach."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice

from maskwright_grammars.compiler.arrays import plan_array
from maskwright_grammars.compiler.graph import Container, Spelling, Value
from maskwright_grammars.compiler.objects import plan_object
from maskwright_grammars.compiler.spelling import scalar_options
from maskwright_grammars.errors import Refusal
from maskwright_grammars.schema.forms import Arrays, Conjunction, Form, Objects
from maskwright_grammars.schema.reader import Reader


class Planner:
    def __init__(self, reader: Reader, closed: bool, known: Planner | None = None) -> None:
        self.algebra = reader.algebra
        self.closed = closed
        self.shared_order: dict[str, int] = {}  # the rank of each key under Spelling.SHARED
        self._reader = reader
        self._values: list[Value] = known._values.copy() if known else []
        self._by_form: dict[tuple[Form, Spelling], Value] = known._by_form.copy() if known else {}
        self._containers: dict[tuple[Arrays | Objects, Spelling], Container | None] = {}

    def plan(self, source: Conjunction) -> tuple[Value, list[Value]]:
        """The value of the source, and all that it reaches and were not known before."""
        known = len(self._values)
        try:
            root = self.value(source, Spelling.FREE)
            for value in islice(self._values, known, None):  # grows as containers name their members
                source, form = value.source, value.form
                value.scalars = scalar_options(form, value.spelling > Spelling.FREE)
                for alternatives in form.arrays, form.objects:
                    if alternatives:
                        value.containers = (*value.containers, *self._plan_each(alternatives, value))
        except Refusal as refusal:
            raise self._reader.locate(refusal, source) from None
        return root, self._values[known:]

    def value(self, source: Conjunction, spelling: Spelling) -> Value:
        form = source[0].form() if len(source) == 1 else self.algebra.form(source)
        if (value := self._by_form.get((form, spelling))) is None:
            value = self._by_form[form, spelling] = Value(len(self._values), source, form, spelling)
            self._values.append(value)
        return value

    def _plan_each(self, alternatives: Sequence[Arrays | Objects], value: Value) -> Iterator[Container]:
        spelling = Spelling.SHARED if value.spelling and len(alternatives) > 1 else value.spelling
        for alternative in alternatives:
            if (alternative, spelling) not in self._containers:
                self._containers[alternative, spelling] = (
                    plan_array(self, alternative, spelling)
                    if isinstance(alternative, Arrays)
                    else plan_object(self, alternative, spelling)
                )
            if container := self._containers[alternative, spelling]:
                yield container
