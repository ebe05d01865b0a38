import asyncio
import json
import random
import threading

import jsonschema
import pytest
import torch

from maskwright.engine import Request, Sampling
from maskwright.engine.embedded.pages import PageAllocator
from maskwright.engine.embedded.scheduler import Scheduler
from maskwright.engine.embedded.sequence import Sequence
from maskwright.engine.sampling import scores
from maskwright.failures import Failure
from maskwright_grammars import compile_schema
from tests.engine.tiny import (
    END,
    PLAIN,
    REAL_TOKENS,
    SCHEMAS,
    SECOND_END,
    all_pages_free,
    fed,
    greedy_reference,
    mixed_requests,
    replies,
    reply,
    tiny_model,
)


@pytest.mark.parametrize(
    ("kind", "changes"), [("qwen3", {}), ("lfm2", {"layer_types": ["conv", "full_attention"]}), ("gemma2", {})]
)
def test_greedy_replies_are_the_models_own(start, kind, changes):
    model, prompts = tiny_model(kind, **changes), [[7], list(range(40)), list(range(100, 120))]
    expected = [greedy_reference(model, prompt, 12) for prompt in prompts]
    engine = start(model, budget=16, guess=lambda request, reply: [1, 2])
    assert [tokens for tokens, _ in replies(engine, [Request(prompt, 12) for prompt in prompts])] == expected


@pytest.mark.parametrize("seed", range(4))
def test_batching_chunking_preemption_and_guesses_change_no_reply(start, seed):
    alone = start(concurrency=1)
    requests = mixed_requests(alone, seed)
    expected = replies(alone, requests)
    assert not any(isinstance(result, Exception) for result in expected)
    truth = {id(request): r[0] for request, r in zip(requests, expected, strict=True)}
    rng = random.Random(seed)

    def guess(request, reply):
        right = truth[id(request)][len(reply) :][: rng.randint(0, 6)]
        return right + rng.choices(range(256), k=rng.randint(0, 3))

    assert replies(start(drafts=True), requests * 2) == expected * 2
    assert replies(start(pages=6, budget=13, guess=guess), requests) == expected
    assert max(fed(start.steps)) == 13
    assert max(map(len, start.steps)) > 1
    assert all_pages_free(start.scheduler)


def test_a_preempted_request_is_computed_again(start):
    requests = [Request([index] * 10, 50) for index in range(3)]
    expected = replies(start(), requests)
    assert replies(start(pages=4), requests) == expected
    assert sum(fed(start.steps)) > sum(len(tokens) + 10 for tokens, _ in expected)


def test_right_guesses_save_steps(start):
    [(tokens, _)] = replies(start(), [PLAIN])
    assert len(tokens) == len(start.steps) == 20
    engine = start(guess=lambda request, reply: tokens[len(reply) :][:8])
    assert replies(engine, [PLAIN]) == [(tokens, "length")]
    assert [chunks[0].samples for chunks in start.steps] == [9, 9, 2]


def test_padding_ids_are_never_sampled_and_every_end_token_ends(start):
    model = tiny_model()
    model.generation_config.eos_token_id = [SECOND_END]
    engine = start(model)
    assert set(engine.vocabulary.eos_ids) == {END, SECOND_END}
    results = replies(engine, [Request([1], 100, sampling=Sampling(100, seed=seed)) for seed in range(8)])
    assert max(token for tokens, _ in results for token in tokens) < END < REAL_TOKENS
    assert {reason for _, reason in results} == {"stop", "length"}


def test_only_the_start_of_the_pool_is_written_so_that_the_rest_takes_no_memory(start):
    written = []
    engine = start(before_forward=lambda chunks: written.extend(chunks[0].table.pages))
    for token in range(3):
        replies(engine, [Request([token] * 100, 2)])
    assert max(written) < 3 * 7 < engine.stats().total_pages


def test_cancelling_frees_the_pages_and_the_place(start):
    gate = threading.Semaphore(1)
    engine = start(concurrency=1, before_forward=lambda chunks: gate.acquire(timeout=20))

    async def cancel():
        outputs = engine.generate(PLAIN)
        await anext(outputs)
        queued = asyncio.create_task(reply(engine, PLAIN))
        await asyncio.sleep(0)
        queued.cancel()
        await asyncio.wait([queued])
        await outputs.aclose()

    asyncio.run(cancel())
    gate.release(100)
    assert all_pages_free(start.scheduler)
    assert len(start.steps) <= 2


def test_an_event_loop_that_closes_cancels_its_request(start):
    gate = threading.Semaphore(1)
    engine = start(before_forward=lambda chunks: gate.acquire(timeout=20))
    loop, outputs = asyncio.new_event_loop(), engine.generate(PLAIN)
    loop.run_until_complete(anext(outputs))
    loop.close()
    gate.release(100)
    assert all_pages_free(start.scheduler)
    assert (len(start.steps), engine.healthy) == (2, True)


def test_running_out_of_memory_shrinks_the_steps_and_fails_only_what_cannot_fit(start):
    def run_out(chunks):
        if fed([chunks])[0] > 10 or any(chunk.end > 100 for chunk in chunks):
            raise torch.OutOfMemoryError

    requests = [Request([1] * 30, 5), Request([2] * 120, 5), Request([1] * 40, 5)]
    expected = replies(start(), requests)
    engine = start(before_forward=run_out)
    first, failure, last = replies(engine, requests)
    assert (first, failure.code, last, engine.healthy) == (expected[0], "out_of_memory", expected[2], True)


def test_steps_grow_back_under_a_load_that_never_pauses(start):
    failures = iter(range(4))

    def run_out(chunks):
        if next(failures, None) is not None:
            raise torch.OutOfMemoryError

    engine = start(budget=16, before_forward=run_out)
    assert all(reason for _, reason in replies(engine, [Request([index] * 16, 1) for index in range(24)]))
    assert (min(fed(start.steps)), max(fed(start.steps))) == (1, 16)


def test_no_memory_for_logprobs_fails_only_those_who_asked(start, monkeypatch):
    def run_out(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(scores, "masked", run_out)
    engine = start()
    failure, (_, reason) = replies(engine, [Request([1], 5, logprobs=2), PLAIN])
    assert (failure.code, reason, engine.healthy) == ("out_of_memory", "length", True)


def test_a_cancelled_request_leaves_the_middle_of_the_queue():
    scheduler = Scheduler(PageAllocator(8), 1, 16)
    first, cancelled, last = (Sequence(PLAIN, 64, bool) for _ in range(3))
    scheduler.waiting += [first, cancelled, last]
    cancelled.finished = True
    scheduler.retire()
    assert list(scheduler.waiting) == [first, last]


def test_an_engine_fault_fails_every_request_and_shows_in_health(start):
    engine = start(concurrency=1, before_forward=lambda chunks: 1 / 0)
    failures = replies(engine, [PLAIN] * 3) + replies(engine, [PLAIN])
    assert {(failure.code, type(failure.__cause__)) for failure in failures} == {("engine_fault", ZeroDivisionError)}
    assert not engine.healthy


def test_closing_fails_what_is_in_flight(start):
    engine = start()

    async def close_midway():
        async for _ in engine.generate(Request([1], 250, compile_schema({"const": "x" * 240}, engine.vocabulary))):
            engine.close()

    with pytest.raises(Failure, match="closed"):
        asyncio.run(close_midway())
    assert not engine.healthy


def test_the_real_model_answers_under_several_schemas_at_once(engine):
    messages = [{"role": "user", "content": "What is the capital of France?"}]
    prompt = engine.tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)
    grammars = [compile_schema(schema, engine.vocabulary, closed=True) for schema in SCHEMAS]
    (free, _), *constrained = replies(engine, [Request(prompt, 24, grammar) for grammar in (None, *grammars)])
    assert "Paris" in engine.tokenizer.decode(free)
    for schema, (tokens, reason) in zip(SCHEMAS, constrained, strict=True):
        assert reason == "stop"
        jsonschema.validate(json.loads(engine.vocabulary.decode(tokens)), schema)
