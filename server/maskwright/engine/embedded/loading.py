"""From a catalogue entry to a running engine."""

import logging
from typing import Any, TypeVar

import torch
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedModel, PreTrainedTokenizerBase

from maskwright.engine.catalogue import ModelSpec
from maskwright.engine.devices import choose_device, free_memory
from maskwright.engine.embedded.check import Probe, choose_runner, with_graphs
from maskwright.engine.embedded.decoder import Decoder
from maskwright.engine.embedded.packed import PackedRunner
from maskwright.engine.embedded.pages import CPU_PAGE_SIZE, PAGE_SIZE, PageAllocator, pages_for
from maskwright.engine.embedded.runner import Limits, Runner
from maskwright.engine.embedded.runtime import EmbeddedEngine
from maskwright.engine.embedded.scheduler import Scheduler
from maskwright.engine.guide import Guide
from maskwright.engine.sampling import make_sampler
from maskwright.engine.sources import explaining, origin, read_tokenizer
from maskwright_grammars import Vocabulary

logger = logging.getLogger(__name__)

D = TypeVar("D", bound=Decoder)

# Tokens in one forward pass. More would gain little throughput, and hold up the replies that are streaming.
TOKEN_BUDGETS = {"cuda": 2048, "mps": 512, "cpu": 512}
# The most that the KV pool takes of the memory left after the weights. A CPU and MPS share theirs with other programs.
POOL_SHARES = {"cuda": 0.8, "mps": 0.5, "cpu": 0.5}
# Tokens of finished requests that stay cached where pages take memory only once used. On CUDA any spare page does.
CACHED_TOKENS = 8192
# Tokens, for a model whose configuration states no limit.
FALLBACK_CONTEXT_LENGTH = 2048


def load(spec: ModelSpec, device_name: str | None, max_concurrency: int, drafts: bool) -> EmbeddedEngine:
    device = choose_device(device_name)
    with explaining(spec):
        model, tokenizer = read_model(spec, device)
        return start(model, tokenizer, max_concurrency, spec.context_length, drafts)


def start(
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    max_concurrency: int,
    context_length: int | None = None,
    drafts: bool = True,
) -> EmbeddedEngine:
    decoder, context_length = make_decoder(model, tokenizer, max_concurrency, context_length, drafts, Decoder)
    return EmbeddedEngine(decoder, tokenizer, context_length)


def make_decoder(
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    max_concurrency: int,
    context_length: int | None,
    drafts: bool,
    kind: type[D],
) -> tuple[D, int]:
    """With the context length that memory allows."""
    device, probe = model.device, Probe(model)
    context_length = _context_length(model, context_length)
    eager = choose_runner(model, probe, context_length)

    size = CPU_PAGE_SIZE if device.type == "cpu" else PAGE_SIZE
    context_pages, cached_pages = pages_for(context_length, size), pages_for(CACHED_TOKENS, size)
    affordable = int(free_memory(device) * POOL_SHARES[device.type]) // (eager.bytes_per_token * size)
    pages = min(affordable, max_concurrency * context_pages + cached_pages)
    if pages < 1:
        raise MemoryError("the weights leave no memory for the KV pool")
    if pages < context_pages:
        logger.warning("Free memory allows a context of %d tokens, not %d.", pages * size, context_length)
        context_length = pages * size
    eager.size_pool((pages + 1) * size)  # Padding in a graph writes to the last page.

    token_budget = max(TOKEN_BUDGETS[device.type], 2 * max_concurrency)
    runner: Runner = eager
    if device.type == "cuda" and isinstance(eager, PackedRunner):
        runner = with_graphs(model, probe, eager, Limits(token_budget, max_concurrency, context_length, pages))
    cache_limit = pages if device.type == "cuda" else cached_pages
    allocator = PageAllocator(pages, cache_limit if runner.rolls_back else 0, size)
    scheduler = Scheduler(allocator, max_concurrency, token_budget)

    vocabulary = Vocabulary.from_tokenizer(tokenizer, size=probe.width, eos_ids=_end_tokens(model))
    sampler = make_sampler(device, model.dtype, vocabulary.size, token_budget)
    return kind(scheduler, runner, sampler, Guide(tokenizer, vocabulary, drafts and runner.rolls_back)), context_length


def read_model(spec: ModelSpec, device: torch.device) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    tokenizer, config = read_tokenizer(spec), AutoConfig.from_pretrained(spec.source, **origin(spec))
    loaded: Any = AutoModelForCausalLM.from_pretrained(
        spec.source,
        dtype=_dtype(spec, device, config.dtype),
        attn_implementation="eager",  # Left unset, config.json could name attention code on the hub.
        output_loading_info=True,
        **origin(spec),
    )
    model, report = loaded
    if missing := sorted(report["missing_keys"]):
        raise ValueError(f"its files lack {len(missing)} of the model's weights, such as {missing[0]}")
    return model.to(device), tokenizer


def _dtype(spec: ModelSpec, device: torch.device, saved: torch.dtype | None) -> torch.dtype:
    if spec.dtype != "auto":
        return {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}[spec.dtype]
    if device.type == "cpu":
        return torch.float32
    old_gpu = device.type == "cuda" and not torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.float16 if old_gpu or saved == torch.float16 else torch.bfloat16


def _context_length(model: PreTrainedModel, wanted: int | None) -> int:
    config = model.config.get_text_config()
    limit: int | None = getattr(config, "max_position_embeddings", None)
    # LongRoPE changes the frequencies of a whole batch once any position passes this, which spoils the cached keys.
    rope = getattr(config, "rope_parameters", None) or {}
    if rope.get("rope_type") == "longrope":
        limit = rope["original_max_position_embeddings"]
    if wanted and limit and wanted > limit:
        raise ValueError(f"context_length is {wanted}, and the most that this model takes is {limit}")
    return wanted or limit or FALLBACK_CONTEXT_LENGTH


def _end_tokens(model: PreTrainedModel) -> list[int]:
    ids = model.generation_config.eos_token_id
    return [ids] if isinstance(ids, int) else list(ids or ())
