"""A subschema being read: what a keyword function sees."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from maskwright_grammars.errors import Refusal
from maskwright_grammars.limits import UNBOUNDED
from maskwright_grammars.schema.algebra import Algebra
from maskwright_grammars.schema.forms import Conjunction, Form
from maskwright_grammars.schema.references import Scope

if TYPE_CHECKING:
    from maskwright_grammars.schema.reader import Reader

_T = TypeVar("_T")


@dataclass(slots=True)
class Site:
    reader: Reader
    algebra: Algebra
    scope: Scope
    schema: dict[str, Any]
    keywords: dict[str, Any]  # those of the schema's that constrain it in this dialect, with well-formed values

    def holds(self, subschema: Any) -> Conjunction:
        return self.reader.terms(subschema, self.scope.around(subschema), True)

    def fails(self, subschema: Any) -> Conjunction:
        return self.reader.terms(subschema, self.scope.around(subschema), False)

    def where_holds(self, subschema: Any) -> Form:
        return self.algebra.form(self.holds(subschema))

    def where_fails(self, subschema: Any) -> Form:
        return self.algebra.form(self.fails(subschema))

    def bounds(self, least: str, most: str) -> tuple[int, int]:
        """A pair of counts. No document reaches UNBOUNDED, so a larger maximum is none at all."""
        if least not in self.keywords and most not in self.keywords:
            return 0, UNBOUNDED
        low = int(self.keywords.get(least, 0))
        if low >= UNBOUNDED // 2:
            raise self.reader.error(f"{least} must be below {UNBOUNDED // 2:,}", self.schema, least)
        return low, min(int(self.keywords.get(most, UNBOUNDED)), UNBOUNDED)

    def attempt(self, keyword: str, read: Callable[..., _T], *arguments: Any) -> _T:
        """Call a reader that knows nothing of the schema, and point its refusal at the keyword."""
        try:
            return read(*arguments)
        except Refusal as refusal:
            raise self.reader.error(str(refusal), self.schema, keyword) from None


class Family(NamedTuple):
    """Keywords that are read together."""

    keywords: str
    holds: Callable[[Site, Form], Form]  # the part of a form for which they surely hold
    fails: Callable[[Site], Form]  # the values for which they surely fail
