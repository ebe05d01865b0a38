"""What every runtime's engine must do. `make test-vllm` runs this, test_closing.py and test_scores.py on vLLM."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import astuple, replace
from operator import sub

import pytest

from maskwright.engine import Request, Sampling, Stats
from maskwright.engine.embedded import loading
from maskwright_grammars import compile_regex, compile_schema
from tests.engine.tiny import (
    END,
    POOL_PAGES,
    byte_tokenizer,
    greedy_reference,
    mixed_requests,
    outputs,
    replies,
    reply,
    tiny_model,
    wait_for,
)

SHORT = Request([1, 2, 3], 4)
ENDLESS = Sampling(1.0, seed=0, logit_bias={END: -100.0})


@pytest.fixture
def engine(crowded):
    return crowded


@pytest.fixture(scope="module")
def reference():
    """One request at a time, with no drafts, on the embedded runtime."""
    with closing(loading.start(tiny_model(), byte_tokenizer(), 1, drafts=False)) as engine:
        yield engine


def counted(engine, requests, collect=reply):
    """The replies, and what they added to the totals."""
    before = engine.stats()
    return replies(engine, requests, collect), Stats(*map(sub, astuple(engine.stats()), astuple(before)))


def holds_nothing(engine):
    wait_for(lambda: engine.stats().running + engine.stats().waiting == 0)
    stats = engine.stats()
    return stats.free_pages + stats.cached_pages == stats.total_pages == POOL_PAGES


def test_greedy_replies_are_the_models_own(engine):
    prompts = [[7], list(range(200)), list(range(100, 120))]
    expected = [greedy_reference(tiny_model(), prompt, 12) for prompt in prompts]
    assert [tokens for tokens, _ in replies(engine, [Request(prompt, 12) for prompt in prompts])] == expected


@pytest.mark.parametrize("seed", range(2))
def test_a_seed_gives_one_reply_whatever_the_runtime_the_batch_and_the_drafts(engine, reference, seed):
    expected = replies(reference, mixed_requests(reference, seed, 12))
    assert replies(engine, mixed_requests(engine, seed, 12)) == expected
    again, added = counted(engine, mixed_requests(engine, seed, 12))
    assert again == expected
    assert added.drafted_tokens >= added.accepted_tokens == added.tokens - added.sequence_steps > 0
    assert added.mask_seconds > 0
    assert holds_nothing(engine)


def test_requests_that_outgrow_the_pool_together_are_preempted_and_reply_alike(engine, reference):
    # Each starts in 5 pages, so that all four run, and ends in 7.
    requests = [Request([index] * 78, 24, sampling=ENDLESS, tenant="preempted", logprobs=0) for index in range(4)]
    admitted, queues = engine.stats().prompt_tokens + 4 * 78, []

    async def watched(engine, request):
        tokens = []
        async for output in engine.generate(request):
            tokens += output.tokens
            queues.append(stats.waiting if (stats := engine.stats()).prompt_tokens == admitted else 0)
        return tokens, output.finish_reason

    found, added = counted(engine, requests, watched)
    assert found == replies(reference, requests)
    assert any(queues)
    assert (added.prompt_tokens, added.cached_tokens) == (4 * 78, 0)
    assert holds_nothing(engine)


def test_tenants_share_no_prefix(engine):
    requests = [Request(range(100), 1, tenant=tenant) for tenant in ("a", "b", "a", "\ud800")]
    runs = [counted(engine, [request], outputs) for request in requests]
    assert [last.cached_tokens for [[last]], _ in runs] == [0, 0, 96, 0]
    assert [(added.prompt_tokens, added.cached_tokens) for _, added in runs[1:3]] == [(100, 0), (100, 96)]


def test_a_prompt_that_is_cached_but_for_its_last_token_replies_alike(engine):
    request = Request(range(33), 6, tenant="nearly")
    [first], [second] = replies(engine, [request], outputs), replies(engine, [request], outputs)
    assert (first[0].cached_tokens, second[0].cached_tokens) == (0, 32)
    assert [token for output in second for token in output.tokens] == greedy_reference(tiny_model(), range(33), 6)


def test_drafts_learn_from_a_tenants_own_replies_only(engine):
    def steps(tenant):
        request = Request([1], 24, sampling=ENDLESS, tenant=tenant)
        return counted(engine, [request])[1].sequence_steps

    first, _, third, stranger = (steps(tenant) for tenant in ("learner", "learner", "learner", "stranger"))
    assert third <= 16 < 20 <= min(first, stranger)


def test_padding_ids_are_never_sampled(engine):
    requests = [Request([1], 6, sampling=Sampling(100, seed=seed, logit_bias={299: 1e6})) for seed in range(4)]
    assert max(token for tokens, _ in replies(engine, requests) for token in tokens) < 258


def test_a_reply_ends_at_the_end_of_the_context(engine):
    [(tokens, reason)] = replies(engine, [Request([1] * 253, 100, sampling=ENDLESS)])
    assert (engine.context_length, len(tokens), reason) == (256, 3, "length")


def test_a_reply_is_closed_at_the_end_of_the_context(engine):
    grammar = compile_regex("[a-z]{2,};;", engine.vocabulary)
    sampling = Sampling(logit_bias={engine.vocabulary.tokens.index(b";"): -100.0})
    [(tokens, reason)] = replies(engine, [Request([1] * 250, 100, grammar, sampling, on_length="close")])
    assert (len(tokens), engine.vocabulary.decode(tokens)[-2:], reason) == (6, b";;", "length")


@pytest.mark.parametrize("backend", ["xgrammar", "outlines"])
def test_the_other_back_ends_constrain(engine, backend):
    grammar = compile_schema({"enum": ["red", "green"]}, engine.vocabulary, backend=backend)
    [(tokens, reason)] = replies(engine, [Request([1], 20, grammar)])
    assert (engine.vocabulary.decode(tokens), reason) in {(b'"red"', "stop"), (b'"green"', "stop")}


def test_a_document_that_can_only_end_stops_without_another_step(engine):
    grammar = compile_schema({"const": "abc"}, engine.vocabulary)
    [(tokens, reason)], added = counted(engine, [Request([1], 5, grammar)])
    assert (engine.vocabulary.decode(tokens), reason, added.tokens) == (b'"abc"', "stop", 5)
    assert replies(engine, [Request([1], 4, grammar)]) == [(tokens[:4], "length")]


def test_a_number_that_could_go_on_is_cut_off(engine):
    grammar = compile_schema({"enum": [1, 12]}, engine.vocabulary)
    assert replies(engine, [Request([1], 1, grammar)])[0][1] == "length"


class Scripted:
    """A grammar, and its matcher, that misbehaves."""

    is_complete = False

    def __init__(self, fill):
        self.fill_mask = fill

    def matcher(self):
        return self

    def forced_bytes(self, limit):
        return b""

    def accept(self, token):
        return False


@pytest.mark.parametrize(
    ("bad", "code"),
    [
        (Request([1] * 256, 1), "context_length_exceeded"),
        (Request([], 1), "invalid_request"),
        (Request([300], 1), "invalid_request"),
        (Request([1], 0), "invalid_request"),
        (Request([1], 1, sampling=Sampling(float("nan"))), "invalid_request"),
        (Request([1], 1, sampling=Sampling(presence_penalty=float("inf"))), "invalid_request"),
        (Request([1], 1, sampling=Sampling(logit_bias={300: 1})), "invalid_request"),
        (Request([1], 1, sampling=Sampling(logit_bias={3: float("nan")})), "invalid_request"),
        (Request([1], 1, logprobs=-1), "invalid_request"),
        (Request([1], 2.5), "invalid_request"),
        (Request([1], 2, sampling=Sampling(1, top_k=5.0)), "invalid_request"),
        (Request([1], 2, sampling=Sampling(logit_bias={3.0: 1})), "invalid_request"),
        (Request([1.5], 2), "invalid_request"),
        (Request([1], 5, Scripted(lambda row: row.fill(0))), "dead_end"),
        (Request([1], 5, Scripted(lambda row: row.fill(-1))), "engine_fault"),
        (Request([1], 5, Scripted(lambda row: 1 / 0)), "engine_fault"),
    ],
)
def test_a_bad_request_fails_alone(engine, bad, code):
    before, failure, after = replies(engine, [SHORT, bad, SHORT])
    assert failure.code == code
    assert before == after == (greedy_reference(tiny_model(), SHORT.prompt, 4), "length")
    assert engine.healthy
    assert holds_nothing(engine)


def test_cancelling_frees_the_pages_and_the_places(engine):
    async def cancel():
        streams = [engine.generate(Request([index], 250, sampling=ENDLESS)) for index in range(10)]
        firsts = [asyncio.ensure_future(anext(stream)) for stream in streams]
        await firsts[0]
        for first in firsts:
            first.cancel()
        await asyncio.wait(firsts)
        for stream in streams:
            await stream.aclose()

    before = engine.stats().tokens
    asyncio.run(cancel())
    assert holds_nothing(engine)
    assert engine.stats().tokens - before < 10 * 250 / 2
    assert replies(engine, [SHORT]) == [(greedy_reference(tiny_model(), SHORT.prompt, 4), "length")]


def test_several_event_loops_share_an_engine(engine, reference):
    requests = [replace(SHORT, prompt=[index]) for index in range(3)]
    with ThreadPoolExecutor(3) as threads:
        found = list(threads.map(lambda request: replies(engine, [request])[0], requests))
    assert found == replies(reference, requests)
