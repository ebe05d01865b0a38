import random
import threading

import pytest

from maskwright.engine import Request
from maskwright.engine.embedded import loading
from maskwright.engine.embedded.pages import CPU_PAGE_SIZE, PAGE_SIZE, PageAllocator
from tests.engine.tiny import all_pages_free, fed, outputs, replies, tiny_model

SYSTEM = list(range(100))


def cached(engine, requests):
    return [found[-1].cached_tokens for found in replies(engine, requests, outputs)]


def test_requests_that_arrive_together_compute_their_prefix_once(start):
    requests = [Request([*SYSTEM, index], 1) for index in range(4)]
    expected = [replies(start(), [request])[0] for request in requests]
    arrived = threading.Event()
    engine = start(before_forward=lambda chunks: arrived.wait(20))

    async def behind_a_blocked_step(engine, request):
        if request is None:
            return arrived.set()
        return await outputs(engine, request)

    found = replies(engine, [Request([200], 1), *requests, None], behind_a_blocked_step)[1:-1]
    assert [(last.tokens, last.finish_reason) for [last] in found] == expected
    assert [last.cached_tokens for [last] in found] == [0, 96, 96, 96]
    assert sum(fed(start.steps)) == 1 + 101 + 3 * 5
    assert len(start.steps) <= 2


def test_a_conversation_reuses_its_last_reply(start):
    engine = start()
    [(tokens, _)] = replies(engine, [Request(SYSTEM, 30)])
    follow_up = Request([*SYSTEM, *tokens, 1, 2], 5)
    assert cached(engine, [follow_up]) == [128]
    assert replies(engine, [follow_up]) == replies(start(), [follow_up])


def test_a_cpu_s_small_pages_share_more_and_change_no_reply(start, monkeypatch):
    requests = [Request([*SYSTEM, 1, index], 30) for index in range(4)]
    expected = replies(start(), requests)
    monkeypatch.setattr(loading, "CPU_PAGE_SIZE", CPU_PAGE_SIZE)
    engine = start(drafts=True)
    assert replies(engine, requests) == expected
    assert engine.stats().cached_tokens == 3 * len(SYSTEM)


def test_a_prompt_of_whole_pages_still_feeds_its_last_token(start):
    engine, request = start(), Request(SYSTEM[:32], 3)
    assert replies(engine, [request]) == replies(engine, [request])
    assert cached(engine, [request]) == [16]


def test_tenants_share_no_prefix(start):
    engine = start()
    assert cached(engine, [Request(SYSTEM, 1, tenant=tenant) for tenant in ("a", "b", "", "a")]) == [0, 0, 0, 96]
    stats = engine.stats()
    assert (stats.prompt_tokens, stats.cached_tokens, stats.tokens, stats.sequence_steps) == (400, 96, 4, 4)


def test_the_cache_keeps_the_newest_prefixes_up_to_its_limit(start, monkeypatch):
    monkeypatch.setattr(loading, "CACHED_TOKENS", 200)
    engine = start(concurrency=1)
    requests = [Request([first, *SYSTEM], 1) for first in range(10)]
    replies(engine, requests)
    assert all_pages_free(start.scheduler)
    assert start.scheduler.pages.cached == 13
    assert cached(engine, [requests[-1], requests[0]]) == [96, 0]


def test_under_pressure_cached_pages_give_way_and_no_request_fails(start):
    rng = random.Random(0)
    prompts = [SYSTEM[: rng.choice([20, 70])] + rng.choices(range(256), k=rng.randint(1, 20)) for _ in range(10)]
    requests = [Request(prompt, 35, tenant=rng.choice("ab")) for prompt in prompts]
    expected = replies(start(concurrency=1), requests)
    engine = start(pages=8, budget=50, drafts=True)
    assert replies(engine, requests) == expected
    assert engine.stats().cached_tokens > 0
    assert all_pages_free(start.scheduler)


def test_a_model_on_its_own_cache_caches_no_prefix(start):
    engine = start(tiny_model("gemma2"))
    assert cached(engine, [Request(SYSTEM, 2)] * 2) == [0, 0]


@pytest.mark.parametrize("seed", range(20))
def test_a_page_that_is_found_holds_the_prefix_that_was_asked_for(seed):
    rng, pages, held, written = random.Random(seed), PageAllocator(12, 6), [], {}
    for _ in range(200):
        if held and rng.random() < 0.5:
            pages.shrink(held.pop(rng.randrange(len(held))), 0)
            continue
        tenant = rng.choice("ab")
        tokens = [token for token in rng.choices(range(2), k=rng.randint(1, 4)) for _ in range(PAGE_SIZE)]
        prefixes = [(tenant, tokens[: end + PAGE_SIZE]) for end in range(0, len(tokens), PAGE_SIZE)]
        table = pages.look_up(tenant, tokens, len(tokens) - rng.randrange(2))
        assert [written[page] for page in table.pages] == prefixes[: table.published]
        held.append(table)
        if pages.grow(table, len(tokens)):
            written |= dict(zip(table.pages, prefixes, strict=True))
            pages.publish(table, tenant, tokens, len(tokens))
        assert pages.free + pages.cached + len({page for table in held for page in table.pages}) == 12
        assert pages.cached <= 6
