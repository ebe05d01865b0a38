"""Outlines on transformers and vLLM with XGrammar, each as its documentation runs it, and any server."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from functools import partial
from itertools import count
from time import perf_counter
from typing import Any

from maskwright.chat import Constraint
from maskwright.engine.vllm import prepare
from maskwright.extract.prompt import INSTRUCTION
from maskwright_bench.decode.jobs import WARM_UP_TOKENS, Answer, Contender, Job, Trial, send
from maskwright_bench.decode.subject import CONTEXT_LENGTH, Subject
from maskwright_bench.decode.workloads import Workload
from maskwright_bench.errors import BenchmarkError
from maskwright_bench.http.client import Endpoint, chat_body
from maskwright_bench.nesting import closed_object
from maskwright_bench.scripted import ScriptedEngine

NGRAM = {"method": "ngram", "num_speculative_tokens": 5, "prompt_lookup_max": 4, "prompt_lookup_min": 2}
REPLAY_COST = (
    ". To write the gold it runs a logits processor in every step, a cost that our runtimes do not pay and that has "
    "not been measured apart, so the ratios to it may flatter them"
)


class Outlines(Contender):
    """Its looped call at concurrency 1, and its batched call above that."""

    settings = "on transformers with SDPA; looped at concurrency 1, batched above"

    def __init__(self, subject: Subject, max_concurrency: int) -> None:
        import outlines

        model, self._tokenizer = subject.load()
        model.set_attn_implementation("sdpa")
        self._model: Any = outlines.from_transformers(model, self._tokenizer)
        self._model.type_adapter.has_chat_template = False  # The prompts have been through it.
        self._generators: dict[str, Any] = {}

    def run(self, workload: Workload, jobs: Sequence[Job], concurrency: int) -> Trial:
        import outlines

        if workload.name not in self._generators:
            self._generators[workload.name] = outlines.Generator(self._model, outlines.json_schema(workload.schema))
        generator, options = (
            self._generators[workload.name],
            {"max_new_tokens": workload.max_tokens, "do_sample": False},
        )
        prompts = [self._tokenizer.decode(job.prompt) for job in jobs]
        answers: list[Answer] = []
        total = 0.0
        for start in range(0, len(prompts), concurrency):
            batch, began = prompts[start : start + concurrency], perf_counter()
            texts = [generator(batch[0], **options)] if concurrency == 1 else generator.batch(batch, **options)
            seconds = perf_counter() - began
            encode = partial(self._tokenizer.encode, add_special_tokens=False)
            answers += [Answer(encode(text), seconds, text=text) for text in texts]
            total += seconds
        return Trial(answers, total)


class Vllm(Contender):
    def __init__(self, subject: Subject, max_concurrency: int, *, ngram: bool = False) -> None:
        prepare(subject.spec.model_copy(update={"executor": "auto"}))  # It never leaves this machine.
        from vllm import AsyncEngineArgs
        from vllm.v1.engine.async_llm import AsyncLLM

        chosen = {
            # White space stays free: without it vLLM allows only compact JSON, and so not the same tokens as ours.
            "structured_outputs_config": {"backend": "xgrammar"},
            **({"speculative_config": dict(NGRAM)} if ngram else {}),
            **({"logits_processors": ["maskwright_bench.decode.vllm_replay:Replay"]} if subject.replays else {}),
            **subject.vllm_arguments,
        }
        self.settings = f"stock, with {chosen}{REPLAY_COST if subject.replays else ''}"
        arguments = AsyncEngineArgs(
            model=subject.spec.source,
            revision=subject.spec.revision,
            dtype=subject.spec.dtype,
            max_model_len=CONTEXT_LENGTH,
            max_num_seqs=max_concurrency,
            disable_log_stats=True,
            **chosen,
        )
        self._engine = AsyncLLM.from_engine_args(arguments)
        self._loop = asyncio.Runner()  # The engine keeps a task on the loop of its first request.
        self._ids = count()

    def run(self, workload: Workload, jobs: Sequence[Job], concurrency: int) -> Trial:
        from vllm.sampling_params import RequestOutputKind, SamplingParams, StructuredOutputsParams

        salt = str(next(self._ids))

        async def stream(job: Job) -> AsyncIterator[Sequence[int]]:
            sampling = SamplingParams(
                temperature=0,
                max_tokens=workload.max_tokens,
                structured_outputs=StructuredOutputsParams(json=workload.schema),
                output_kind=RequestOutputKind.DELTA,
                detokenize=False,
                extra_args={"gold": job.gold, "start": len(job.prompt) - 1},
            )
            prompt = {"prompt_token_ids": job.prompt, "cache_salt": salt}
            async for output in self._engine.generate(prompt, sampling, str(next(self._ids))):
                [delta] = output.outputs
                yield delta.token_ids[:-1] if delta.finish_reason == "stop" else delta.token_ids

        return self._loop.run(send(stream, jobs, concurrency, self._engine.get_tokenizer().decode))

    def close(self) -> None:
        self._engine.shutdown()
        self._loop.close()


class Server(Contender):
    """Any OpenAI-compatible URL, streaming. Its caches cannot be emptied from here, so it should be newly started."""

    def __init__(self, endpoint: Endpoint, model: str | None, subject: Subject, max_concurrency: int) -> None:
        self._endpoint, self._prompter = endpoint, ScriptedEngine(subject.spec)
        if not (models := endpoint.models()) or (model is None and len(models) > 1):
            raise BenchmarkError(f"{endpoint.url} has {len(models)} models; choose one with --server-model")
        self._model = model or models[0]["id"]
        # Every server is sent the schema's outline in the system message, so ours must not add it again.
        self._extra = {"schema_in_prompt": False} if models[0].get("owned_by") == "maskwright" else {}
        self.settings = f"{self._model} at {endpoint.url}, streamed; replies are tokenised here to count them"

    def run(self, workload: Workload, jobs: Sequence[Job], concurrency: int) -> Trial:
        system = f"{INSTRUCTION}\n\n{Constraint.compile(workload.schema, self._prompter.vocabulary).instruction}"
        return self._send(system, workload.texts, workload.schema, workload.max_tokens, concurrency)

    def warm_up(self, workload: Workload, jobs: Sequence[Job]) -> None:
        """On other words and another schema, since it would remember the workload's."""
        texts = [str(number) for number in range(len(jobs))]
        self._send("Spell it.", texts, closed_object({"spelt": {"type": "string"}}), WARM_UP_TOKENS, len(texts))

    def _send(self, system: str, texts: Sequence[str], schema: object, max_tokens: int, concurrency: int) -> Trial:
        bodies = [chat_body(self._model, system, text, schema, max_tokens, stream=True) | self._extra for text in texts]
        seconds, replies = self._endpoint.chat(bodies, concurrency)
        encode = partial(self._prompter.tokenizer.encode, add_special_tokens=False)
        return Trial([Answer(encode(reply.text), **reply._asdict()) for reply in replies], seconds)
