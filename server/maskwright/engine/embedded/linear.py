"""Linear layers for a CPU, on oneDNN."""

import platform

import numpy as np
import torch
from torch.nn import Linear, Module, Parameter

from maskwright.engine.embedded.runner import Masks

_TYPICAL_ROWS = 32
_SPARSE_TOKENS = 1024  # The most that a mask allows, for its row to count as sparse.
_multiply = torch.ops.mkldnn._linear_pointwise


def can_pack(layer: Module) -> bool:
    has_onednn = torch.backends.mkldnn.is_available()  # type: ignore[no-untyped-call]
    if not has_onednn or platform.machine().lower() not in ("x86_64", "amd64"):
        return False
    return type(layer) is Linear and layer.weight.is_cpu and layer.weight.dtype == torch.float32


def padded(states: torch.Tensor) -> torch.Tensor:
    """oneDNN keeps about 0.6 MB for each shape that it meets, so row counts are rounded up, by an eighth at most."""
    rows = states.shape[-2]
    padding = -rows % (1 << max(rows.bit_length() - 4, 0))
    return torch.cat((states, states[..., :padding, :]), -2) if padding else states


class PackedLinear(Module):
    """Layers with one input, side by side. Their weights are laid out once, in the order that they are read."""

    def __init__(self, *linears: Linear) -> None:
        super().__init__()
        weights = [linear.weight.detach() for linear in linears]
        weight = torch.cat(weights) if len(weights) > 1 else weights[0]
        self._packed = torch.ops.mkldnn._reorder_linear_weight(weight, _TYPICAL_ROWS)
        self._bias = None if linears[0].bias is None else torch.cat([linear.bias.detach() for linear in linears])
        self._linears = linears

    def release(self) -> None:
        """Take the layers' own weights away, so that the model is never in memory twice."""
        for linear in self._linears:
            linear.weight = Parameter(torch.empty(0))

    def restore(self) -> None:
        """Give the layers their weights back."""
        weights = self._packed.to_dense().split([linear.out_features for linear in self._linears])
        for linear, weight in zip(self._linears, weights, strict=True):
            linear.weight = Parameter(weight)

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        if not states.numel():
            return states.new_empty((*states.shape[:-1], self._packed.shape[0]))
        return self.then(padded(states), "none")[..., : states.shape[-2], :]

    def then(self, states: torch.Tensor, operation: str, other: torch.Tensor | None = None) -> torch.Tensor:
        """For rows that are padded: the product, and in the same pass an operation on it, such as "add"."""
        if other is None:
            result: torch.Tensor = _multiply.default(states, self._packed, self._bias, operation, [], "")
        else:
            result = _multiply.binary(states, other, self._packed, self._bias, operation)
        return result


class SparseHead(PackedLinear):
    """Outside strings a mask allows a few tokens, so only their logits are computed."""

    def __init__(self, linear: Linear) -> None:
        super().__init__(linear)
        self._weight = linear.weight.detach()
        self._logits = self._weight[:0]  # Kept, since writing a few logits a row to new memory is all page faults.
        self.masks: Masks | None = None  # For the next call.

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        fill, self.masks = self.masks, None
        if fill is None or not states.numel():
            return super().forward(states)
        masks = fill().view(np.uint32)
        is_sparse = np.bitwise_count(masks).sum(axis=1) <= _SPARSE_TOKENS
        if not is_sparse.any():
            return super().forward(states)
        union = np.bitwise_or.reduce(masks[is_sparse]).view(np.uint8)
        allowed = np.flatnonzero(np.unpackbits(union, count=len(self._weight), bitorder="little"))
        sparse, dense, tokens = map(torch.from_numpy, (np.flatnonzero(is_sparse), np.flatnonzero(~is_sparse), allowed))
        if len(masks) > len(self._logits):
            self._logits = states.new_empty((2 * len(masks), len(self._weight)))
        logits = self._logits[: len(masks)].index_copy_(0, dense, super().forward(states[0, dense]))
        bias = None if self._bias is None else self._bias[tokens]
        logits[sparse[:, None], tokens] = torch.nn.functional.linear(states[0, sparse], self._weight[tokens], bias)
        return logits[None]
