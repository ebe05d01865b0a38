"""One input of a given size through one interface. A probe returns its seconds, and checks what came back."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from maskwright.chat.formats import HERMES
from maskwright.extract import Extractor
from maskwright.extract.host import Host
from maskwright.extract.prompt import INSTRUCTION
from maskwright_bench import hard_cases
from maskwright_bench.errors import BenchmarkError
from maskwright_bench.http.client import chat_body
from maskwright_bench.http.serving import MODEL, Post
from maskwright_bench.interfaces import files
from maskwright_bench.scripted import ScriptedEngine
from maskwright_grammars import compile_schema

MAX_TOKENS = 1 << 18


@dataclass
class Ways:
    """Every way in to the one scripted engine."""

    engine: ScriptedEngine
    extractor: Extractor
    host: Host
    post: Post
    serial: Iterator[int] = field(default_factory=count)


class Probe(NamedTuple):
    interface: str
    input: str
    unit: str
    usual: int
    seconds: Callable[[Ways, int], float]


class _Exchange(NamedTuple):
    text: str
    schema: dict[str, Any]
    reply: str


def _long_prompt(ways: Ways, size: int) -> _Exchange:
    return _Exchange(hard_cases.prose(size), files.Order.model_json_schema(), files.REPLY)


def _long_reply(ways: Ways, size: int) -> _Exchange:
    schema, document, _ = hard_cases.records(size)
    return _Exchange("List the records.", schema, json.dumps(document, ensure_ascii=False))


def _known_schema(ways: Ways, size: int) -> _Exchange:
    return _Exchange("Fill it in.", hard_cases.optional_keys(size)[0], "{}")


def _new_schema(ways: Ways, size: int) -> _Exchange:
    exchange = _known_schema(ways, size)
    return exchange._replace(schema=_unseen(ways, exchange.schema))


def _unseen(ways: Ways, schema: dict[str, Any]) -> dict[str, Any]:
    return schema | {"properties": schema["properties"] | {f"unseen_{next(ways.serial)}": {"type": "null"}}}


_Make = Callable[[Ways, int], _Exchange]
_EXCHANGES: list[tuple[str, str, int, _Make]] = [
    ("long prompt", "characters", 10_000, _long_prompt),
    ("long reply", "tokens", 1000, _long_reply),
    ("known schema", "keys", 100, _known_schema),
    ("new schema", "keys", 100, _new_schema),
]


def _matcher(ways: Ways, size: int) -> float:
    exchange, vocabulary = _long_reply(ways, size), ways.engine.vocabulary
    tokens = ways.engine.tokenizer.encode(exchange.reply, add_special_tokens=False)
    row = np.empty(-(-vocabulary.size // 32), np.int32)
    start = perf_counter()
    matcher = compile_schema(exchange.schema, vocabulary).matcher()
    for token in tokens:
        matcher.fill_mask(row)
        matcher.accept(token)
    return _checked(perf_counter() - start, matcher.is_complete)


def _python(make: _Make, ways: Ways, size: int) -> float:
    text, schema, reply = make(ways, size)
    ways.engine.say(reply)
    start = perf_counter()
    record = ways.extractor.extract(text, schema)
    return _checked(perf_counter() - start, record == json.loads(reply))


def _python_many(ways: Ways, size: int) -> float:
    texts = [row["text"] for row in files.orders(size)]
    ways.engine.say(files.REPLY)
    start = perf_counter()
    records = list(ways.extractor.extract_many(texts, files.Order))
    return _checked(perf_counter() - start, records == [files.Order.model_validate_json(files.REPLY)] * size)


def _http(make: _Make, stream: bool, ways: Ways, size: int) -> float:
    text, schema, reply = make(ways, size)
    ways.engine.say(reply)
    _, [answer] = ways.post("", [chat_body(MODEL, INSTRUCTION, text, schema, MAX_TOKENS, stream)])
    return _checked(answer.seconds, answer.text == reply)


def _tools(new: bool, stream: bool, ways: Ways, size: int) -> float:
    made = hard_cases.tools(size)
    functions = [{"name": name, "parameters": _unseen(ways, of[0]) if new else of[0]} for name, of in made.items()]
    name, (_, arguments) = made.popitem()
    ways.engine.say(HERMES.spell(name, expected := json.dumps(arguments)))
    body = chat_body(MODEL, "Use a tool.", "Go on.", None, MAX_TOKENS, stream)
    _, [answer] = ways.post("", [body | {"tools": [{"type": "function", "function": each} for each in functions]}])
    return _checked(answer.seconds, answer.text == expected)


def _extract(read: str, written: str, ways: Ways, size: int) -> float:
    ways.engine.say(files.REPLY)
    return files.time_extract(ways.host, size, read, written)[0]


def _batch(ways: Ways, size: int) -> float:
    ways.engine.say(files.REPLY)
    return files.time_batch(ways.host, size)


def _checked(seconds: float, is_right: bool) -> float:
    if not is_right:
        raise BenchmarkError("the reply is not the scripted one, so its time means nothing")
    return seconds


_STREAMS = {"": False, ", streamed": True}
PROBES = [
    Probe("matcher", "long document", "tokens", 1000, _matcher),
    *(Probe("python", name, unit, usual, partial(_python, make)) for name, unit, usual, make in _EXCHANGES),
    Probe("python", "many texts", "texts", 500, _python_many),
    *(
        Probe("http", name + how, unit, usual, partial(_http, make, stream))
        for name, unit, usual, make in _EXCHANGES
        for how, stream in _STREAMS.items()
    ),
    *(
        Probe("tools", name + how, "tools", 10, partial(_tools, new, stream))
        for name, new in (("known tools", False), ("new tools", True))
        for how, stream in _STREAMS.items()
    ),
    *(Probe("extract", f"{read} to jsonl", "rows", 500, partial(_extract, read, "jsonl")) for read in files.TABLES),
    *(Probe("extract", f"{read} to jsonl", "files", 100, partial(_extract, read, "jsonl")) for read in files.DOCUMENTS),
    *(
        Probe("extract", f"jsonl to {written}", "rows", 500, partial(_extract, "jsonl", written))
        for written in ("csv", "xlsx", "parquet", "sqlite")
    ),
    Probe("batch", "chat requests", "lines", 200, _batch),
]
