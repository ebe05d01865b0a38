import os
import threading
from contextlib import ExitStack, closing
from functools import cache
from itertools import takewhile
from types import SimpleNamespace

import pytest

from maskwright.engine import guide, load_engine
from maskwright.engine.drafts import Drafter
from maskwright.engine.embedded import loading
from maskwright.engine.embedded.packed import PackedRunner
from maskwright.engine.embedded.scheduler import Scheduler
from tests.engine.tiny import POOL_PAGES, byte_tokenizer, save_tiny, tiny_model, vllm_spec

ON_VLLM = os.environ.get("MASKWRIGHT_TEST_RUNTIME") == "vllm"


def scripted_drafter(guess):
    """Its guesses are `guess(request, reply so far)`, as far as the grammar allows them."""

    def begin(request):
        def propose(matcher, limit, floor):
            kept = list(takewhile(lambda token: not matcher or matcher.accept(token), guess(request, reply)[:limit]))
            if matcher:
                matcher.rollback(len(kept))
            return kept

        reply = []
        return SimpleNamespace(propose=propose, extend=reply.extend, learn=lambda: None)

    return lambda *_: SimpleNamespace(begin=begin)


@pytest.fixture(scope="package")
def start_vllm(tmp_path_factory):
    """vLLM is slow to start, so tests share two engines. The one without drafts has its worker in another process."""
    folder = save_tiny(tmp_path_factory.mktemp("tiny"))
    with ExitStack() as stack:

        @cache
        def load(drafts):
            spec = vllm_spec(folder, executor="auto" if drafts else "processes")
            return stack.enter_context(closing(load_engine(spec, max_concurrency=8, drafts=drafts)))

        yield lambda model=None, *, drafts=True: pytest.skip("vLLM runs one model here") if model else load(drafts)


@pytest.fixture
def start(request):
    """On the runtime under test. What `make test-vllm` runs may pass it only a model and `drafts`."""
    return request.getfixturevalue("start_vllm" if ON_VLLM else "start_embedded")


@pytest.fixture
def crowded(start):
    """An engine with drafts, 8 places, steps of 160 tokens and a small pool."""
    return start(drafts=True) if ON_VLLM else start(drafts=True, pages=POOL_PAGES, budget=160)


@pytest.fixture
def start_embedded(monkeypatch):
    """Starts tiny engines. `steps` holds their forward passes, and `scheduler` is the last one's."""
    engines, forward = [], PackedRunner.forward
    monkeypatch.setattr(loading, "CPU_PAGE_SIZE", 16)  # As on a GPU and in vLLM, so that the tests' counts are shared.

    def start(model=None, *, pages=None, budget=512, concurrency=8, drafts=False, guess=None, before_forward=len):
        def watched(runner, chunks, masks=None):
            if threading.current_thread() is not threading.main_thread():
                before_forward(chunks)
                start.steps.append(chunks)
                start.runner = runner
            return forward(runner, chunks, masks)

        def scheduler(allocator, max_concurrency, _):
            allocator.capacity = pages or allocator.capacity
            start.scheduler = Scheduler(allocator, max_concurrency, budget)
            return start.scheduler

        start.steps = []
        monkeypatch.setattr(PackedRunner, "forward", watched)
        monkeypatch.setattr(loading, "Scheduler", scheduler)
        monkeypatch.setattr(guide, "Drafter", scripted_drafter(guess) if guess else Drafter)
        context = pages and min(pages * 16, 256)
        engines.append(loading.start(model or tiny_model(), byte_tokenizer(), concurrency, context, drafts or guess))
        return engines[-1]

    yield start
    for engine in engines:
        engine.close()
