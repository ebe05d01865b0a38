"""The whole path from a constraint to its program."""

import json
from functools import cache

from maskwright_grammars.automata.language import Language
from maskwright_grammars.compiler.distinct import count_distinct
from maskwright_grammars.compiler.graph import ScalarOption, Spelling, Value
from maskwright_grammars.compiler.planner import Planner
from maskwright_grammars.compiler.pruning import settle_heights
from maskwright_grammars.compiler.writer import Writer
from maskwright_grammars.errors import Refusal, SchemaError
from maskwright_grammars.limits import MAX_DEPTH, UNBOUNDED
from maskwright_grammars.machine.memory import Int32s
from maskwright_grammars.machine.program import COMPACT, RAW
from maskwright_grammars.schema.forms import NOTHING
from maskwright_grammars.schema.reader import PLAIN_TYPES, Reader


def schema_program(text: str, closed: bool, spacing: int) -> Int32s:
    root, values = plan_schema(text, closed)
    writer = _common()[1].copy()
    writer.write(values)
    return writer.finish(root, spacing)


@cache
def _common() -> tuple[Planner, Writer]:
    """The plain types and any value at all, already written: most of a small schema, and the start of each program."""
    planner, writer = Planner(Reader(True, False), False), Writer()
    values = [value for source in ((), *PLAIN_TYPES.values()) for value in planner.plan(source)[1]]
    settle_heights(values)
    writer.write(values)
    return planner, writer


def plan_schema(text: str, closed: bool) -> tuple[Value, list[Value]]:
    """The document's value, and the values that are the schema's own."""
    reader = Reader(json.loads(text), '"$dynamicAnchor"' in text or '"$recursiveAnchor"' in text)
    root, values = Planner(reader, closed, _common()[0]).plan(reader.read())
    settle_heights(values)
    if root.height == UNBOUNDED:
        raise _why_empty(reader, root)
    for value in values:
        for container in value.containers:
            for item, count in container.distinct if container.height < UNBOUNDED else ():
                if count_distinct(reader.algebra, item, count) < count:
                    reason = f"uniqueItems calls for {count} different items, and there may not be that many"
                    raise reader.locate(Refusal(reason), value.source)
    return root, values


def _why_empty(reader: Reader, value: Value) -> SchemaError:
    """Point at the innermost required value that has no instance."""
    path = {value: None}
    while len(value.containers) == 1 and value.containers[0].essential:
        tallest = max(value.containers[0].essential, key=lambda member: member.height)
        if tallest.height < UNBOUNDED or tallest in path:
            reason = f"every value of this schema is nested more than {MAX_DEPTH} levels deep, or never ends"
            return reader.locate(Refusal(reason), value.source)
        value = tallest
        path[value] = None
    source = tuple(term for value in reversed(path) for term in value.source)
    return reader.locate(Refusal("no value that can be generated fits this schema"), source)


def text_program(language: Language) -> Int32s:
    if (lexeme := language.fitted()) is None:
        raise SchemaError("no text fits this constraint")
    root, writer = Value(0, (), NOTHING, Spelling.FREE, [ScalarOption(RAW, lexeme)], height=0), Writer()
    writer.write([root])
    return writer.finish(root, COMPACT)
