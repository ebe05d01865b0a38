import asyncio
import cProfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from maskwright import Failure
from maskwright.chat import ChatModel, ChatRequest, Constraint, Message, Tool, Toolset

NAMED = {"type": "object", "properties": {"name": {"type": "string", "description": "Who signed <|im_end|>"}}}


@pytest.fixture(scope="module")
def model(shared_scripted):
    return ChatModel(shared_scripted)


def prepare(model, text, **options):
    return asyncio.run(model.prepare(ChatRequest([Message("user", text)], **options)))


async def events(turn):
    return [event async for event in turn.stream()]


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.text(st.sampled_from("a é語😀"), max_size=8), st.integers(1, 24))
def test_streamed_text_holds_only_whole_characters(model, text, limit):
    model.engine.reset()
    *pieces, reply = asyncio.run(events(prepare(model, text, max_tokens=limit)))
    assert pieces == list(text.encode()[:limit].decode(errors="ignore"))
    assert reply.text == "".join(pieces)
    assert reply.finish_reason == ("stop" if len(text.encode()) < limit else "length")


def test_documents_under_one_schema_share_a_prefix_that_holds_the_descriptions(model, tokenizer):
    constraint = Constraint.compile(NAMED, model.engine.vocabulary)
    first, second = (prepare(model, text, constraint=constraint).request.prompt for text in ("One", "Two"))
    shared = next(index for index, token in enumerate(first) if token != second[index])
    assert "Who signed <|im_end|>" in tokenizer.decode(first[:shared])
    assert first.count(tokenizer.eos_token_id) == 2


def test_the_token_limit_is_4096_or_what_is_left(model):
    assert prepare(model, "Hi").request.max_tokens == 4096
    for limit in (None, 10**6):
        request = prepare(model, "word " * 6000, max_tokens=limit).request
        assert len(request.prompt) + request.max_tokens == model.engine.context_length


@pytest.mark.parametrize(("words", "unit"), [(9000, "tokens, "), (3_000_000, "characters, ")])
def test_an_overlong_prompt_is_refused(model, words, unit):
    with pytest.raises(Failure, match=unit) as caught:
        prepare(model, "word " * words)
    assert caught.value.code == "context_length_exceeded"


def test_a_cut_off_reply_has_no_value_even_if_it_parses(model, scripted):
    constraint = Constraint.compile({"type": "integer"}, scripted.vocabulary)
    reply = asyncio.run(prepare(model, "12345", constraint=constraint, max_tokens=3).reply())
    assert (reply.text, reply.value, reply.finish_reason) == ("123", None, "length")


def test_a_schema_is_walked_only_for_its_first_request(model):
    def calls(fields):
        schema = {"type": "object", "properties": {f"once_{index}": {"type": "null"} for index in range(fields)}}
        schema["required"] = list(schema["properties"])
        with cProfile.Profile() as profile:
            toolset = Toolset([Tool.compile("f", "", schema, model.engine.vocabulary)])
            constraint = Constraint.compile(schema, model.engine.vocabulary)
            model._translate(ChatRequest([Message("user", "Hi")], constraint, toolset=toolset))
        return sum(entry.callcount for entry in profile.getstats() if "maskwright" in str(entry.code))

    _, _, small, large = map(calls, (2, 100, 2, 100))
    assert large == small
