"""Reads subschemas into terms, through the table of keyword families."""

from functools import partial
from typing import Any

from maskwright_grammars.errors import Refusal, SchemaError
from maskwright_grammars.schema import applicators, arrays, objects, scalars, unevaluated
from maskwright_grammars.schema.algebra import Algebra
from maskwright_grammars.schema.dialects import SHAPES, TYPES
from maskwright_grammars.schema.forms import ANYTHING, NEVER, Conjunction, Cycle, Form, Term
from maskwright_grammars.schema.references import Scope, pointer_to
from maskwright_grammars.schema.resources import Resource
from maskwright_grammars.schema.site import Site

# This order is the order of keys in an object. It also puts unions late, where most is known about their branches.
_FAMILIES = (*scalars.FAMILIES, arrays.FAMILY, objects.FAMILY, *applicators.FAMILIES, *unevaluated.FAMILIES)
_RANKS = {keyword: rank for rank, family in enumerate(_FAMILIES) for keyword in family.keywords.split()}
_ONLY_REF = frozenset(["$ref"])
PLAIN_TYPES = {name: (Term.of(form),) for name, form in scalars.OF_TYPE.items()}


class Reader:
    def __init__(self, root: Any, has_dynamic_anchors: bool) -> None:
        self.algebra = Algebra()
        self._root = root
        self._has_dynamic_anchors = has_dynamic_anchors
        self._terms: dict[tuple[int, bool, tuple[Resource, ...]], Conjunction] = {}

    def read(self) -> Conjunction:
        return self.terms(self._root, Scope.of_root(self._root, self._has_dynamic_anchors), True)

    def terms(self, schema: Any, scope: Scope, holds: bool) -> Conjunction:
        """The values for which the schema surely holds, or surely fails."""
        if type(schema) is bool:
            return () if schema == holds else NEVER
        keywords = scope.dialect.keywords.intersection(schema)
        if not keywords:
            return () if holds else NEVER
        if holds and len(keywords) == 1 and schema.get("type") in TYPES:
            return PLAIN_TYPES[schema["type"]]
        key = (id(schema), holds, scope.history)
        if (terms := self._terms.get(key)) is None:
            terms = self._terms[key] = (Term(partial(self._expand, schema, scope, holds), schema),)
        return terms

    def site(self, schema: dict[str, Any], scope: Scope) -> Site:
        keywords, known = {}, _ONLY_REF if "$ref" in schema and scope.dialect.is_legacy else scope.dialect.keywords
        for keyword in schema:
            if keyword in known:
                is_well_formed, shape = SHAPES[keyword]
                keywords[keyword] = schema[keyword]
                if not is_well_formed(schema[keyword]):
                    raise self.error(f"{keyword} must be {shape}", schema, keyword)
        return Site(self, self.algebra, scope, schema, keywords)

    def error(self, reason: str, schema: object, keyword: str | None = None) -> SchemaError:
        return SchemaError(reason, pointer_to(self._root, schema) + (f"/{keyword}" if keyword else ""))

    def locate(self, refusal: Refusal, source: Conjunction) -> SchemaError:
        """Point a refusal at the first subschema of the value that it is about."""
        if isinstance(refusal, Cycle) and refusal.place:
            return self.error(str(refusal), *refusal.place)
        return self.error(str(refusal), next((term.schema for term in source if term.schema is not None), self._root))

    def _expand(self, schema: dict[str, Any], scope: Scope, holds: bool) -> Form:
        site = self.site(schema, scope)
        ranks = sorted(set(map(_RANKS.__getitem__, site.keywords)))
        rank = ranks[0]
        try:
            form, failures = ANYTHING, []
            for rank in ranks:
                if holds:
                    form = _FAMILIES[rank].holds(site, form)
                else:
                    failures.append(_FAMILIES[rank].fails(site))
            return form if holds else self.algebra.join(failures)
        except Refusal as refusal:
            keyword = next(keyword for keyword in site.keywords if _RANKS[keyword] == rank)
            if isinstance(refusal, Cycle):  # not a fault yet: a look ahead may catch it
                refusal.place = refusal.place or (schema, keyword)
                raise
            raise self.error(str(refusal), schema, keyword) from None
