"""A stock transformers model on a packed batch, with its attention swapped for ours and our paged KV pool."""

from collections.abc import Sequence
from typing import Any

import torch
from transformers import AttentionInterface, PreTrainedModel

from maskwright.engine.embedded.attention import TorchPass
from maskwright.engine.embedded.batch import Batch
from maskwright.engine.embedded.linear import SparseHead
from maskwright.engine.embedded.pool import Layers
from maskwright.engine.embedded.runner import Chunk, Masks, Pass

_IMPLEMENTATION = "maskwright_paged"
_UNSUPPORTED_OPTIONS = ("softcap", "s_aux", "position_bias")


def _attention(
    module: torch.nn.Module,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: torch.Tensor | None,
    *,
    paged_pass: Pass,
    **options: Any,
) -> tuple[torch.Tensor, None]:
    if attention_mask is not None:
        raise NotImplementedError("its attention brings its own mask")
    for name in _UNSUPPORTED_OPTIONS:
        if options.get(name) is not None:
            raise NotImplementedError(f"its attention uses {name}")
    query, key, value = (states[0].transpose(0, 1) for states in (query, key, value))
    return paged_pass.attend(query, key, value, options.get("scaling"), options.get("sliding_window"))[None], None


AttentionInterface.register(_IMPLEMENTATION, _attention)


class PackedRunner:
    rolls_back = True

    def __init__(self, model: PreTrainedModel) -> None:
        model.set_attn_implementation(_IMPLEMENTATION)
        self._model = model
        self.layers: Layers = []
        self._splits_prefixes = False  # Decided by the first pass.
        self.windows: list[int | None] = []  # The sliding window that each layer asked for.

    @property
    def bytes_per_token(self) -> int:
        """Known after the first forward pass, which shows the layers' shapes."""
        return sum(pool.states[0].nbytes for layer in self.layers for pool in layer)

    @torch.inference_mode()
    def size_pool(self, slots: int) -> None:
        for layer in self.layers:
            for pool in layer:
                pool.limit = slots
                # CUDA's memory is claimed before another program takes it. A CPU's costs nothing until it is written.
                if not pool.states.is_mps:
                    pool.grow(pool.limit)

    @torch.inference_mode()
    def forward(self, chunks: Sequence[Chunk], masks: Masks | None = None) -> torch.Tensor:
        batch = Batch.pack(chunks, self._model.device, self._splits_prefixes)
        if isinstance(head := getattr(self._model, "lm_head", None), SparseHead):
            head.masks = masks
        paged_pass = TorchPass(batch, self.layers)
        logits: torch.Tensor = self._model(
            input_ids=batch.tokens[None],
            position_ids=batch.positions[None],
            logits_to_keep=batch.sampled,
            use_cache=False,
            paged_pass=paged_pass,
        ).logits[0]
        if not self.windows:
            self.windows = paged_pass.windows
            alike = all(keys.states.shape == values.states.shape for keys, values in self.layers)
            self._splits_prefixes = logits.is_cpu and alike and not any(self.windows)
        return logits
