"""Attention over the paged pool in torch, on any device: one call for each group of like-sized chunks."""

from collections.abc import Sequence

import torch
from torch.nn.functional import scaled_dot_product_attention

from maskwright.engine.embedded.batch import Batch, Group
from maskwright.engine.embedded.pool import Layers, Pool

# The kernel behind torch's attention on a CPU. Called directly, it also gives each query's log of summed weights.
_attention_with_mass = torch._scaled_dot_product_flash_attention_for_cpu


class TorchPass:
    """Attention for one forward pass. Layers are told apart by the order in which they call."""

    def __init__(self, batch: Batch, layers: Layers) -> None:
        self._batch = batch
        self._layers = layers
        self._biases: dict[int | None, list[torch.Tensor]] = {}
        self.windows: list[int | None] = []  # Of each layer so far.

    def attend(
        self, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float | None, window: int | None
    ) -> torch.Tensor:
        batch = self._batch
        if len(self.windows) == len(self._layers):
            self._layers.append((Pool(key), Pool(value)))
        keys, values = self._layers[len(self.windows)]
        self.windows.append(window)
        for pool, states in ((keys, key), (values, value)):
            pool.make_room(batch.pool_slots)
            pool.states.index_copy_(0, batch.slots, states)

        if window not in self._biases:
            self._biases[window] = [self._bias(group, window, query.dtype) for group in batch.groups]

        def inputs(group: Group) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
            queries = query if group.is_whole else query.index_select(0, group.rows.view(-1))
            shaped = queries.view(*group.rows.shape, *query.shape[1:]).transpose(1, 2)
            return shaped, keys.read(group.slots), values.read(group.slots)

        groups = zip(batch.groups, self._biases[window], strict=True)
        if not batch.prefixes:
            return self._joined([_attention(*inputs(group), bias, scale) for group, bias in groups])

        parts = [_attention_with_mass(*inputs(group), attn_mask=bias, scale=scale) for group, bias in groups]
        result, mass = map(self._joined, zip(*parts, strict=True))
        for prefix in batch.prefixes:
            shared, shared_mass = map(_by_token, _attention_with_mass(*inputs(prefix), scale=scale))
            rows = slice(None) if prefix.is_whole else prefix.rows[0]
            weight = torch.sigmoid(shared_mass - mass[rows]).to(result.dtype)
            result[rows] = result[rows].lerp_(shared, weight[..., None])
        return result

    def _joined(self, results: Sequence[torch.Tensor]) -> torch.Tensor:
        """A result for each token, from one for each group."""
        if (unpadded := self._batch.unpadded) is None:
            return _by_token(results[0])
        return torch.cat(list(map(_by_token, results))).index_select(0, unpadded)

    def _bias(self, group: Group, window: int | None, dtype: torch.dtype) -> torch.Tensor:
        """[chunks, 1, queries, keys]"""
        queries = (self._batch.positions[group.rows] - group.first)[:, None, :, None]
        keys = torch.arange(group.slots.shape[1], device=queries.device)
        hidden = keys > queries
        if window:
            hidden |= keys <= queries - window
        return torch.zeros_like(hidden, dtype=dtype).masked_fill_(hidden, -torch.inf)


def _attention(
    query: torch.Tensor, keys: torch.Tensor, values: torch.Tensor, bias: torch.Tensor, scale: float | None
) -> torch.Tensor:
    if query.is_cpu:
        return scaled_dot_product_attention(query, keys, values, bias, scale=scale, enable_gqa=True)
    return folded_attention(query, keys, values, bias, scale)


def folded_attention(
    query: torch.Tensor, keys: torch.Tensor, values: torch.Tensor, bias: torch.Tensor, scale: float | None
) -> torch.Tensor:
    """Query heads that share a key head become further queries of it. Off a CPU, torch would repeat the keys."""
    chunks, heads, queries, size = query.shape
    folded, bias = query.reshape(chunks, keys.shape[1], -1, size), bias.repeat(1, 1, heads // keys.shape[1], 1)
    return scaled_dot_product_attention(folded, keys, values, bias, scale=scale).reshape(chunks, heads, queries, -1)


def _by_token(result: torch.Tensor) -> torch.Tensor:
    """[chunks, heads, queries, ...] -> [chunks * queries, heads, ...]"""
    return result.transpose(1, 2).flatten(0, 1)
