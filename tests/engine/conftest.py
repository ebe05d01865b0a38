import threading
from itertools import takewhile
from types import SimpleNamespace

import pytest

from maskwright.engine import guide
from maskwright.engine.drafts import Drafter
from maskwright.engine.embedded import loading
from maskwright.engine.embedded.packed import PackedRunner
from maskwright.engine.embedded.scheduler import Scheduler
from tests.engine.tiny import byte_tokenizer, tiny_model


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


@pytest.fixture
def start(monkeypatch):
    """Starts tiny engines. `steps` holds their forward passes, and `scheduler` is the last one's."""
    engines, forward = [], PackedRunner.forward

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
        context = pages and pages * 16
        engines.append(loading.start(model or tiny_model(), byte_tokenizer(), concurrency, context, drafts or guess))
        return engines[-1]

    yield start
    for engine in engines:
        engine.close()
