import json
import random
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from maskwright.engine import Request, Sampling
from maskwright.engine.drafts import MAX_GUESSES, Drafter, Pacer, drafter
from maskwright.engine.embedded import loading
from maskwright.engine.spelling import Speller
from maskwright_grammars import compile_schema
from tests.engine.tiny import outputs, replies

PERSON = {
    "type": "object",
    "properties": {"full_name": {"type": "string", "maxLength": 24}, "home_town": {"enum": ["Oslo", "Lima", None]}},
    "required": ["full_name", "home_town"],
}


@pytest.fixture(scope="module")
def speller(engine):
    return Speller(engine.tokenizer, engine.vocabulary)


@pytest.fixture
def fresh(engine, speller):
    return Drafter(engine.vocabulary, speller)


def teach(drafter, request, reply):
    for _ in range(3):
        draft = drafter.begin(request)
        draft.extend(reply)
        draft.learn()


def test_forced_text_is_guessed_less_its_last_token(engine, fresh):
    matcher = compile_schema(PERSON, engine.vocabulary, closed=True).matcher()
    guesses = fresh.begin(Request([1], 9)).propose(matcher, 9, 0.5)
    assert guesses == engine.tokenizer.encode('{"full_name":')
    assert matcher.forced_bytes() == b'{"full_name": "'


def test_a_span_is_copied_from_the_prompt_whatever_space_it_had(engine, fresh):
    draft = fresh.begin(Request(engine.tokenizer.encode("We met at the Royal Oak Tavern on Tuesday last."), 9))
    draft.extend(engine.tokenizer.encode("Royal Oak"))
    assert engine.tokenizer.decode(draft.propose(None, 4, 0.05)) == " Tavern on Tuesday"


def test_history_serves_only_its_own_tenant_and_topic(fresh):
    request, secret = Request([1], 9, tenant="a", topic="x"), list(range(1000, 1008))
    teach(fresh, request, secret)
    assert fresh.begin(request).propose(None, 8, 0.02) == secret
    for other in (replace(request, tenant="b"), replace(request, topic="y"), Request([1], 9, tenant="ax")):
        assert fresh.begin(other).propose(None, 8, 0.0) == []


def test_history_is_bounded_and_keeps_the_topics_in_use(fresh):
    busy = Request([1], 9, topic="busy")
    teach(fresh, busy, [1000, 1001])
    for topic in range(200):
        fresh.begin(Request([1], 9, topic=str(topic)))
        assert fresh.begin(busy).propose(None, 2, 0.02) == [1000, 1001]
    assert sum(history.nbytes for history in fresh.histories.values()) <= drafter.HISTORY_BYTES


@pytest.mark.parametrize("seed", range(5))
def test_guesses_fit_the_grammar_and_the_limit_and_leave_the_matcher_alone(engine, fresh, seed):
    rng, vocabulary = random.Random(seed), engine.vocabulary
    grammar = compile_schema({"type": "array", "items": PERSON}, vocabulary, closed=True)
    people = [
        {"full_name": rng.choice(["Ann Ødegård", "李雷"]), "home_town": rng.choice(["Oslo", None])} for _ in range(30)
    ]
    reply = engine.tokenizer.encode(json.dumps(people, ensure_ascii=False))
    draft, matcher = fresh.begin(Request(rng.choices(reply, k=rng.randint(1, 50)), 9)), grammar.matcher()
    before, after = np.empty((2, vocabulary.words), np.int32)
    for token in reply:
        limit = rng.choice([1, 5, 100])
        matcher.fill_mask(before)
        guesses = draft.propose(matcher, limit, rng.choice([0, 0.1, 0.9]))
        matcher.fill_mask(after)
        assert (before == after).all()
        assert len(guesses) <= min(limit, MAX_GUESSES)
        assert all(map(matcher.accept, guesses))
        matcher.rollback(len(guesses))
        assert matcher.accept(token)
        draft.extend([token])
        if rng.random() < 0.3:
            draft.learn()


def test_text_that_cannot_be_guessed_is_hardly_drafted(fresh):
    rng, draft, drafted = random.Random(0), fresh.begin(Request([1], 9)), 0
    for token in rng.choices(range(1000, 1050), k=2000):
        drafted += len(draft.propose(None, 8, 0.2))
        draft.extend([token])
        draft.learn()
    assert drafted < 40


def test_half_a_character_and_special_tokens_have_no_canonical_spelling(engine, speller):
    for text in ("李".encode()[1:], b"<|im_end|>"):
        assert speller.canonical(text) == ()
        assert engine.vocabulary.decode(speller.greedy(text)) == text


def test_only_the_canonical_token_is_allowed_where_text_is_forced(engine, speller):
    schema = {"properties": {"größe 身高": {"type": "string"}}, "required": ["größe 身高"], "type": "object"}
    matcher, row = (
        compile_schema(schema, engine.vocabulary, closed=True).matcher(),
        np.empty(engine.vocabulary.words, np.int32),
    )
    choices, pending = [], ()
    for token in engine.tokenizer.encode('{"größe 身高": "tall'):
        speller.fill_masks([matcher], row[None], [[]], [runs := [pending]])
        pending = runs[1]
        allowed = np.flatnonzero(np.unpackbits(row.view(np.uint8), bitorder="little"))
        assert token in allowed
        choices.append(len(allowed))
        matcher.accept(token)
    assert choices[:3] == [1, 1, 1]
    assert choices[-3] == 1 < choices[-2] < choices[-1]


def paced(fixed, marginal):
    rng, pacer = random.Random(0), Pacer()
    for _ in range(300):
        tokens = rng.choice([1, 5, 9, 14, 60])
        stall = 30 if rng.random() < 0.02 else rng.uniform(0.9, 1.1)
        pacer.record(stall * (fixed + marginal * tokens), tokens, 1, drafted=8, accepted=6)
    return pacer


def test_the_floor_follows_the_device_and_the_load():
    gpu, cpu = paced(8e-3, 2e-5), paced(3e-2, 2.5e-3)
    assert gpu.floor(1) < 0.05 < gpu.floor(32) < gpu.floor(256) < 7 / 9
    assert cpu.floor(1) == pytest.approx(2.5e-3 * 7 / (3e-2 + 2.5e-3 * 9), rel=0.15)
    assert cpu.floor(32) > 0.7


def test_the_drafter_needs_no_torch():
    script = "import sys, maskwright.engine.drafts; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_the_real_model_replies_alike_with_drafts_in_a_batch_and_from_the_cache(engine):
    system = {"role": "system", "content": "Extract the person's full name and home town as JSON. " * 4}
    prompts = [
        engine.tokenizer.apply_chat_template(
            [system, {"role": "user", "content": text}], add_generation_prompt=True, return_dict=False
        )
        for text in ("Ingrid Solberg lives in Oslo.", "Mateo Quispe comes from Lima.")
    ]
    grammar = compile_schema(PERSON, engine.vocabulary, closed=True)
    sampled = Sampling(0.9, top_p=0.95, seed=7, frequency_penalty=0.2)
    requests = [
        Request(prompts[0], 30, grammar),
        Request(prompts[1], 30, grammar, sampled),
        Request(prompts[1], 10),
        Request(prompts[0], 10, sampling=sampled),
    ]
    plain = loading.load(loading.ModelSpec(name="plain", source=engine.tokenizer.name_or_path), "cpu", 1, drafts=False)
    expected = replies(plain, [replace(request, tenant=str(index)) for index, request in enumerate(requests)])
    plain.close()
    assert (plain.stats().drafted_tokens, plain.stats().cached_tokens) == (0, 0)

    requests, before = [replace(request, tenant="alike") for request in requests], engine.stats()
    cold, warm = replies(engine, requests, outputs), replies(engine, requests, outputs)
    alone = [found for request in requests for found in replies(engine, [request], outputs)]
    for run in (cold, warm, alone):
        assert [([t for output in found for t in output.tokens], found[-1].finish_reason) for found in run] == expected
    assert cold[0][0].cached_tokens == 0
    assert warm[0][0].cached_tokens >= 48
    assert engine.stats().accepted_tokens - before.accepted_tokens > 30
