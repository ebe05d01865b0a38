"""A decoder layer in Llama's style for a CPU: five products and attention, with next to nothing between them."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.functional import silu

from maskwright.engine.embedded.linear import PackedLinear, can_pack, padded
from maskwright.engine.embedded.runner import Pass

Floats = NDArray[np.float32]
F = TypeVar("F", bound=Callable[..., Any])

# By name, since the check's short texts would miss a layer that differs only at far positions.
_KINDS = {"LlamaDecoderLayer", "MistralDecoderLayer", "Qwen2DecoderLayer", "Qwen3DecoderLayer"}


def _kernel(function: F) -> F:
    return cast(F, numba.njit(cache=True, nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")(function))


def can_fuse(layer: Any) -> bool:
    return type(layer).__name__ in _KINDS and layer.mlp.config.hidden_act == "silu" and can_pack(layer.mlp.up_proj)


class FusedBlock(torch.nn.Module):
    """It may return more rows than it was given. The further ones are padding, which the next block keeps."""

    def __init__(self, layer: Any, window: int | None) -> None:
        super().__init__()
        attention, mlp = layer.self_attn, layer.mlp
        self._window, self._scale, self._head_size = window, attention.scaling, attention.head_dim
        inputs = attention.q_proj, attention.k_proj, attention.v_proj
        self._heads = [linear.out_features // attention.head_dim for linear in inputs]
        self._epsilon = layer.input_layernorm.variance_epsilon
        self._first_norm = _weights(layer.input_layernorm)
        self._second_norm = _weights(layer.post_attention_layernorm)
        norms = (attention.q_norm, attention.k_norm) if hasattr(attention, "q_norm") else ()
        self._head_norms = np.array([_weights(norm) for norm in norms], np.float32).reshape(-1, attention.head_dim)
        self.inputs, self.output = PackedLinear(*inputs), PackedLinear(attention.o_proj)
        self.gate, self.up, self.down = map(PackedLinear, (mlp.gate_proj, mlp.up_proj, mlp.down_proj))

    def forward(
        self, states: torch.Tensor, *, position_embeddings: tuple[torch.Tensor, ...], paged_pass: Pass, **_: Any
    ) -> torch.Tensor:
        cos, sin = (part.numpy()[0] for part in position_embeddings)
        states = padded(states[0])
        heads = self.inputs.then(self._normed(states, self._first_norm), "none").view(len(states), -1, self._head_size)
        _rotate(heads.numpy(), self._heads[0], self._heads[1], cos, sin, self._head_norms, self._epsilon)
        query, key, value = heads[: len(cos)].split_with_sizes(self._heads, 1)
        attended = paged_pass.attend(query, key, value, self._scale, self._window)
        states = self.output.then(padded(attended.flatten(1)), "add", states)
        normed = self._normed(states, self._second_norm)
        gate = silu(self.gate.then(normed, "none"), inplace=True)  # Quicker than as oneDNN's operation.
        return self.down.then(self.up.then(normed, "mul", gate), "add", states)[None]

    def _normed(self, states: torch.Tensor, weights: Floats) -> torch.Tensor:
        normed = torch.empty_like(states)
        _norm_rows(states.numpy(), weights, self._epsilon, normed.numpy())
        return normed


def _weights(norm: Any) -> Floats:
    return np.asarray(norm.weight.detach())


@_kernel
def _norm(vector: Floats, weights: Floats, epsilon: float, result: Floats) -> None:
    squares = np.float32(0)
    for index in range(len(vector)):
        squares += vector[index] * vector[index]
    scale = np.float32(1 / np.sqrt(squares / len(vector) + epsilon))
    for index in range(len(vector)):
        result[index] = vector[index] * scale * weights[index]


@_kernel
def _norm_rows(rows: Floats, weights: Floats, epsilon: float, result: Floats) -> None:
    for row in range(len(rows)):
        _norm(rows[row], weights, epsilon, result[row])


@_kernel
def _rotate(heads: Floats, queries: int, keys: int, cos: Floats, sin: Floats, norms: Floats, epsilon: float) -> None:
    """In place, on [tokens, query heads + key heads + value heads, head size]. `norms` has two rows, or none."""
    half = heads.shape[2] // 2
    for token in range(len(cos)):
        for head in range(queries + keys):
            vector = heads[token, head]
            if len(norms):
                _norm(vector, norms[int(head >= queries)], epsilon, vector)
            low, high = vector[:half], vector[half:]
            for index in range(half):
                first, second = low[index], high[index]
                low[index] = first * cos[token, index] - second * sin[token, index]
                high[index] = second * cos[token, index] + first * sin[token, index]
