"""Tiny random models on a byte vocabulary, and ways to drive an engine."""

import asyncio
import random

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from maskwright.engine import ModelSpec, Request, Sampling
from maskwright_grammars import compile_schema

END, SECOND_END, REAL_TOKENS, WIDTH = 256, 257, 258, 300

SHAPE = {
    "vocab_size": WIDTH,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "max_position_embeddings": 256,
    "pad_token_id": None,
    "bos_token_id": None,
    "eos_token_id": END,
    "initializer_range": 0.2,
}

SCHEMAS = [
    {"type": "object", "properties": {"name": {"type": "string", "maxLength": 5}}, "required": ["name"]},
    {"type": "array", "items": {"enum": ["red", "green", None]}, "minItems": 2, "maxItems": 4},
]
ADJUSTMENTS = [(), (0.5, 0.3), (0, 0, {7: 3.0, 70: -100.0})]
PLAIN = Request([1, 2, 3], 20)

POOL_PAGES = 24  # A full context takes 16.
ON_A_CPU = {"enforce_eager": True, "block_size": 16, "kv_cache_memory_bytes": 1 << 26}  # vLLM's arguments.


def tiny_model(kind="llama", dtype=torch.float32, **changes):
    torch.manual_seed(0)
    config = AutoConfig.for_model(kind, **SHAPE | changes)
    return AutoModelForCausalLM.from_config(config, dtype=dtype, attn_implementation="eager").eval()


def byte_tokenizer():
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({letter: index for index, letter in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<end>", "<turn>"])
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="<end>")


def save_tiny(folder):
    tiny_model().save_pretrained(folder)
    byte_tokenizer().save_pretrained(folder)
    return folder


def vllm_spec(folder, **settings):
    """With a pool and a step so small that a few requests are preempted, and a prompt goes in pieces."""
    arguments = ON_A_CPU | {"num_gpu_blocks_override": POOL_PAGES + 1, "max_num_batched_tokens": 160}
    return ModelSpec(
        name="tiny", source=str(folder), dtype="float32", runtime="vllm", vllm_arguments=arguments, **settings
    )


def mixed_requests(engine, seed, count=8):
    rng = random.Random(seed)
    grammars = [None, *(compile_schema(schema, engine.vocabulary, closed=True) for schema in SCHEMAS)]
    return [
        Request(
            [*range(rng.randint(0, 40)), *rng.choices(range(256), k=rng.randint(1, 10))],
            rng.randint(1, 40),
            rng.choice(grammars),
            Sampling(rng.choice([0, 1]), rng.choice([0, 20]), rng.choice([1, 0.9]), index, *rng.choice(ADJUSTMENTS)),
            on_length=rng.choice(["stop", "close"]),
        )
        for index in range(count)
    ]


@torch.inference_mode()
def greedy_reference(model, prompt, count):
    """With no cache at all."""
    tokens = list(prompt)
    for _ in range(count):
        token = int(model(input_ids=torch.tensor([tokens]), use_cache=False).logits[0, -1, :REAL_TOKENS].argmax())
        if token == END:
            break
        tokens.append(token)
    return tokens[len(prompt) :]


async def outputs(engine, request):
    found = [output async for output in engine.generate(request)]
    assert all(output.finish_reason is None for output in found[:-1])
    return found


async def reply(engine, request):
    found = await outputs(engine, request)
    return [token for output in found for token in output.tokens], found[-1].finish_reason


def replies(engine, requests, collect=reply):
    """Each request's (tokens, finish reason), or its exception. They are sent together."""

    async def together():
        async with asyncio.timeout(120):
            return await asyncio.gather(*(collect(engine, request) for request in requests), return_exceptions=True)

    return asyncio.run(together())


def wait_for(condition):
    async def poll():
        async with asyncio.timeout(60):
            while not condition():
                await asyncio.sleep(0.005)

    asyncio.run(poll())


def all_pages_free(scheduler):
    """Or cached, once the engine is idle."""
    wait_for(lambda: scheduler.idle)
    return scheduler.pages.free + scheduler.pages.cached == scheduler.pages.capacity


def fed(steps):
    return [sum(len(chunk.tokens) for chunk in chunks) for chunks in steps]
