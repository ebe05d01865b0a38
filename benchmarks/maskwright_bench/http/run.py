"""The trials, in turns so that a drift in the machine's speed favours no way in, and their report."""

import asyncio
from dataclasses import replace
from functools import partial
from statistics import median
from typing import NamedTuple

from maskwright.chat import ChatModel, ChatRequest, Constraint, Message
from maskwright.engine import Engine, Request
from maskwright.extract.prompt import INSTRUCTION
from maskwright_bench.decode.jobs import send_requests
from maskwright_bench.decode.workloads import Workload
from maskwright_bench.http.client import chat_body
from maskwright_bench.http.serving import MODEL, serving
from maskwright_bench.report import Report, machine, table

ENGINE, WHOLE, STREAMED = WAYS = ("engine", "HTTP", "HTTP, streamed")


class Trial(NamedTuple):
    seconds: float
    steps: int
    texts: list[str]


def run(engine: Engine, model: str, workload: Workload, concurrency: int, rounds: int) -> Report:
    chat = ChatModel(engine)
    requests = asyncio.run(_requests(chat, workload))
    # Each trial is its own tenant, so none finds another's prefixes or replies.
    keys = [f"trial-{number}" for number in range((1 + rounds) * len(WAYS))]
    trials: dict[str, list[Trial]] = {way: [] for way in WAYS}
    with serving(chat, keys, concurrency) as post:

        def trial(way: str, count: int) -> Trial:
            key, steps = keys.pop(), engine.stats().steps
            if way == ENGINE:
                direct = send_requests(engine, [replace(each, tenant=key) for each in requests[:count]], concurrency)
                seconds, texts = direct.seconds, [answer.text for answer in direct.answers]
            else:
                body = partial(chat_body, schema=workload.schema, max_tokens=workload.max_tokens, stream=way != WHOLE)
                bodies = [body(MODEL, INSTRUCTION, text) for text in workload.texts[:count]]
                seconds, replies = post(key, bodies)
                texts = [reply.text for reply in replies]
            return Trial(seconds, engine.stats().steps - steps, texts)

        for way in WAYS:
            trial(way, 1)
        for turn in range(rounds):
            for way in WAYS[turn % len(WAYS) :] + WAYS[: turn % len(WAYS)]:
                trials[way].append(trial(way, len(requests)))

    conditions = (
        f"{model}, {len(requests):,} {workload.name}, {concurrency} at once, greedy; the median of {rounds} trials. "
        "The engine gets tokens and a compiled grammar. HTTP also parses, renders, tokenises, validates and logs, and "
        f"its clients share the machine.\n{machine()}."
    )
    return _report(trials, conditions)


async def _requests(chat: ChatModel, workload: Workload) -> list[Request]:
    constraint = Constraint.compile(workload.schema, chat.engine.vocabulary)
    chats = [[Message("system", INSTRUCTION), Message("user", text)] for text in workload.texts]
    asked = [ChatRequest(messages, constraint, max_tokens=workload.max_tokens) for messages in chats]
    return [(await chat.prepare(each)).request for each in asked]


def _report(trials: dict[str, list[Trial]], conditions: str) -> Report:
    base, rows, data = median(trial.seconds for trial in trials[ENGINE]), [], {}
    expected = trials[ENGINE][0].texts
    for way, runs in trials.items():
        seconds, steps = [run.seconds for run in runs], round(median(run.steps for run in runs))
        added = median(seconds) / base - 1
        same = sum(text == other for run in runs for text, other in zip(run.texts, expected, strict=True))
        share = same / (len(runs) * len(expected))
        data[way] = {"seconds": seconds, "added": added, "steps": steps, "same_replies": share}
        rows.append([way, median(seconds), min(seconds), max(seconds), f"{added:+.1%}", steps, f"{share:.0%}"])
    header = ["Way in", "Seconds", "Least", "Most", "Added", "Steps", "Same replies"]
    markdown = "\n\n".join(["# What HTTP adds", table(header, rows), conditions])
    return Report("http", markdown, {"ways": data, "conditions": conditions})
