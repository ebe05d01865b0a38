"""The model's body as one graph for each size of step. Only `_capture` needs CUDA."""

import copy
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import torch
from transformers import PreTrainedModel
from triton import next_power_of_2

from maskwright.engine.embedded.graphs.buffers import TILE_TOKENS, Buffers
from maskwright.engine.embedded.graphs.kernels import paged_attention, store_states
from maskwright.engine.embedded.pages import PAGE_SIZE
from maskwright.engine.embedded.pool import Layers, Pool
from maskwright.engine.embedded.runner import Chunk, Limits, Masks

_KEY_BLOCK_BYTES = 16 << 10  # Of keys in each turn of the kernel's loop, to stay within an SM's shared memory.


def bucket_sizes(most: int) -> list[int]:
    """Few tokens cost as little as one. From 128 on, padding adds less than a quarter."""
    sizes = [8]
    while sizes[-1] < most:
        sizes.append(sizes[-1] + max(min(sizes[-1], 32), 1 << (sizes[-1].bit_length() - 3)))
    return [*sizes[:-1], most]


class TritonPass:
    def __init__(self, buffers: Buffers, layers: Layers) -> None:
        self._buffers = buffers
        self._layers: Iterator[tuple[Pool, Pool]] = iter(layers)

    def attend(
        self, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float | None, window: int | None
    ) -> torch.Tensor:
        if key.shape != value.shape or any(states.stride(2) != 1 for states in (query, key, value)):
            raise NotImplementedError("its keys and values are not laid out as the kernel needs")
        buffers, (keys, values) = self._buffers, (pool.states for pool in next(self._layers))
        tokens, heads, size = key.shape
        strides = *key.stride()[:2], *value.stride()[:2]
        store_states[tokens,](key, value, keys, values, buffers.slots, *strides, heads, size, _block(heads * size))
        result = query.new_zeros(query.shape)
        paged_attention[buffers.tiles_for(tokens), heads](
            *(query, keys, values, result, buffers.tiles, buffers.pages),
            size**-0.5 if scale is None else scale,
            *query.stride()[:2],
            **attention_constants(window, heads, query.shape[1] // heads, size, key.dtype),
            num_stages=2,
        )
        return result


def attention_constants(window: int | None, heads: int, fold: int, size: int, dtype: torch.dtype) -> dict[str, int]:
    return {
        "window": window or 0,
        "heads": heads,
        "fold": fold,
        "size": size,
        "page_size": PAGE_SIZE,
        "block_rows": _block(TILE_TOKENS * fold),
        "block_keys": min(_block(_KEY_BLOCK_BYTES // (_block(size) * dtype.itemsize)), 128),
        "block_lanes": _block(size),
    }


def _block(least: int) -> int:
    return max(int(next_power_of_2(least)), 16)


class _ComputedBody(torch.nn.Module):
    """Takes the place of a model's body, and hands its input on as the last hidden state."""

    def __init__(self, output_type: type) -> None:
        super().__init__()
        self._output_type = output_type

    def forward(self, *_: Any, inputs_embeds: torch.Tensor, **__: Any) -> Any:
        return self._output_type(last_hidden_state=inputs_embeds)


def _head_of(model: PreTrainedModel, output_type: type) -> PreTrainedModel:
    """All that the model does after its body, which may scale or cap the logits by too little for a check to see."""
    head = copy.copy(model)
    head._modules = {**model._modules, model.base_model_prefix: _ComputedBody(output_type)}
    return head


class GraphRunner:
    """The head runs outside the graphs, on just the rows that are sampled."""

    rolls_back = True

    @torch.inference_mode()
    def __init__(self, model: PreTrainedModel, layers: Layers, limits: Limits) -> None:
        """`layers` are those of a packed runner that has passed the check, and whose pool has been sized."""
        slots = min(len(pool.states) for layer in layers for pool in layer)
        assert slots >= (limits.pages + 1) * PAGE_SIZE, "the kernels check no bounds, and the pool is too small"
        self._model = model
        self._layers = layers
        self._buffers = Buffers(model.device, limits)
        self.sizes = bucket_sizes(limits.tokens)
        embeddings: Any = model.get_input_embeddings()
        self._hidden = embeddings.weight.new_empty((limits.tokens, embeddings.embedding_dim))
        # Triton launches on the thread's current device, wherever the tensors are.
        with torch.cuda.device_of(self._hidden):  # type: ignore[no-untyped-call]
            self._head = _head_of(model, type(self._body(self.sizes[0])))
        bodies = [partial(self._body, size) for size in self.sizes]
        self._replays = _capture(bodies, model.device) if model.device.type == "cuda" else bodies

    @torch.inference_mode()
    def forward(self, chunks: Sequence[Chunk], masks: Masks | None = None) -> torch.Tensor:
        samples = self._buffers.fill(chunks)
        self._replays[bisect_left(self.sizes, sum(len(chunk.tokens) for chunk in chunks))]()
        hidden = self._hidden.index_select(0, self._buffers.sampled[:samples])
        logits: torch.Tensor = self._head(inputs_embeds=hidden[None]).logits[0]
        return logits

    def _body(self, size: int) -> object:
        output = self._model.base_model(
            input_ids=self._buffers.tokens[None, :size].long(),
            position_ids=self._buffers.positions[None, :size].long(),
            use_cache=False,
            paged_pass=TritonPass(self._buffers, self._layers),
        )
        self._hidden[:size] = output.last_hidden_state[0]
        return output


def _capture(bodies: Sequence[Callable[[], object]], device: torch.device) -> Sequence[Callable[[], object]]:
    """Largest first, so that the others fit in its memory."""
    replays: list[Callable[[], object]] = []
    with torch.cuda.device(device):
        memory, stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream()  # type: ignore[no-untyped-call]
        torch.cuda.synchronize()
        # A capture that fails does not put the thread's stream back; this does.
        with torch.cuda.stream(stream):
            for body in reversed(bodies):
                body()  # Kernels cannot compile during a capture.
                graph = torch.cuda.CUDAGraph()
                with torch.cuda.graph(graph, memory, stream, capture_error_mode="thread_local"):
                    body()
                replays.append(graph.replay)
        torch.cuda.synchronize()
    return replays[::-1]
