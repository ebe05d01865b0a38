"""A workload as tokens, the same for every engine, and the clients that send it."""

import asyncio
import json
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from time import perf_counter
from typing import Any, NamedTuple, TypeVar

from maskwright.chat import ChatModel, ChatRequest, Constraint, Message
from maskwright.engine import Engine, Request, Stats
from maskwright.extract.prompt import INSTRUCTION
from maskwright_bench.decode.workloads import Workload

WARM_UP_TOKENS = 24

T = TypeVar("T")


class Job(NamedTuple):
    prompt: list[int]
    gold: list[int]  # With the end token.


@dataclass
class Answer:
    tokens: list[int] = field(default_factory=list)  # Without the end token.
    seconds: float = 0.0
    first_token_seconds: float | None = None  # Unknown for an engine that does not stream.
    text: str = ""
    prompt_tokens: int | None = None  # As a server counted them.


class Trial(NamedTuple):
    answers: list[Answer]
    seconds: float
    stats: Stats | None = None  # What this trial added.


class Contender(ABC):
    settings: str

    @abstractmethod
    def run(self, workload: Workload, jobs: Sequence[Job], concurrency: int) -> Trial:
        """With no prefix cached and no reply remembered."""

    def warm_up(self, workload: Workload, jobs: Sequence[Job]) -> None:
        self.run(replace(workload, max_tokens=WARM_UP_TOKENS), jobs, len(jobs))

    def close(self) -> None:  # noqa: B027
        """Most hold nothing but memory."""


def make_jobs(engine: Engine, workload: Workload) -> list[Job]:
    """The prompts are those of `maskwright extract`."""
    chat, constraint = ChatModel(engine), Constraint.compile(workload.schema, engine.vocabulary)

    async def job(text: str, gold: object) -> Job:
        turn = await chat.prepare(ChatRequest([Message("system", INSTRUCTION), Message("user", text)], constraint))
        tokens = engine.tokenizer.encode(json.dumps(gold, ensure_ascii=False), add_special_tokens=False)
        return Job(list(turn.request.prompt), [*tokens, engine.vocabulary.eos_ids[0]])

    async def in_turn() -> list[Job]:
        return [await job(*document) for document in zip(workload.texts, workload.golds, strict=True)]

    return asyncio.run(in_turn())


async def send(
    stream: Callable[[T], AsyncIterator[Sequence[int]]],
    jobs: Sequence[T],
    concurrency: int,
    decode: Callable[[list[int]], str],
) -> Trial:
    """Each client sends its next job as soon as its last is answered."""
    answers = [Answer() for _ in jobs]
    queue = zip(jobs, answers, strict=True)

    async def client() -> None:
        for job, answer in queue:
            sent = perf_counter()
            async for tokens in stream(job):
                answer.seconds = perf_counter() - sent
                answer.first_token_seconds = answer.first_token_seconds or answer.seconds
                answer.tokens += tokens

    began = perf_counter()
    await asyncio.gather(*(client() for _ in range(concurrency)))
    seconds = perf_counter() - began
    return Trial([replace(answer, text=decode(answer.tokens)) for answer in answers], seconds)


def send_requests(engine: Engine, requests: Sequence[Request], concurrency: int) -> Trial:
    async def stream(request: Request) -> AsyncIterator[Sequence[int]]:
        async for output in engine.generate(request):
            yield output.tokens

    def decode(tokens: list[int]) -> str:
        return engine.vocabulary.decode(tokens).decode(errors="ignore")

    before = asdict(engine.stats())
    trial = asyncio.run(send(stream, requests, concurrency, decode))
    added: dict[str, Any] = {name: value - before[name] for name, value in asdict(engine.stats()).items()}
    return trial._replace(stats=Stats(**added))
