from vllm.v1.worker.cpu_worker import CPUWorker  # isort: skip (It stands in for CUDA's streams as it is imported.)

from contextlib import nullcontext
from itertools import pairwise

import numpy as np
import torch
import triton.language as tl
from triton.runtime.interpreter import InterpreterBuilder, TensorHandle
from vllm.v1.attention.backends.triton_attn import TritonAttentionBackend, TritonAttentionImpl
from vllm.v1.worker.gpu_worker import Worker


class InterpretedWorker(CPUWorker):
    def __init__(self, *arguments, **options):
        Worker.__init__(self, *arguments, **options)  # CPUWorker's own binds memory with a compiled kernel.

    def _maybe_get_memory_pool_context(self, *_, **__):
        return nullcontext()


class TorchAttention(TritonAttentionImpl):
    """On vLLM's paged cache: [blocks, heads, block size, a key and then its value]."""

    def do_kv_cache_update(self, layer, key, value, cache, slots):
        if cache.numel():
            [real] = (slots >= 0).nonzero(as_tuple=True)
            cache[slots[real] // cache.shape[2], :, slots[real] % cache.shape[2]] = torch.cat([key, value], 2)[real]

    def forward(self, layer, query, key, value, cache, batch, output, *_, **__):
        if batch is None:
            return output.zero_()
        spans = pairwise(batch.query_start_loc.tolist())
        for (start, end), length, blocks in zip(spans, batch.seq_lens.tolist(), batch.block_table, strict=False):
            held = cache[blocks[: -(-length // cache.shape[2])]].movedim(1, 0).flatten(1, 2)[:, :length]
            causal = torch.ones(end - start, length, dtype=torch.bool).tril(length - (end - start))
            if (reach := self.sliding_window[0]) >= 0:
                causal = causal.triu(length - (end - start) - reach)
            output[start:end] = torch.nn.functional.scaled_dot_product_attention(
                query[start:end].movedim(1, 0), *held.chunk(2, 2), causal, scale=self.scale, enable_gqa=True
            ).movedim(0, 1)
        return output


class TorchBackend(TritonAttentionBackend):
    @staticmethod
    def get_impl_cls():
        return TorchAttention

    @classmethod
    def supports_head_size(cls, size):
        return True


def _splat(builder, shape, scalar, stock=InterpreterBuilder.create_splat):
    """Triton 3.9's interpreter forgets that the comparison of two scalars is a Boolean."""
    return stock(builder, shape, TensorHandle(scalar.data, tl.int1) if scalar.data.dtype == np.bool_ else scalar)


InterpreterBuilder.create_splat = _splat
torch.accelerator.empty_host_cache = lambda: None  # vLLM calls it at shutdown, and it needs a GPU.
