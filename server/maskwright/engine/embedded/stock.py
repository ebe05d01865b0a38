"""A model on its own cache, one sequence at a time: slower, and right for whatever transformers supports."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import torch
from transformers import PreTrainedModel
from transformers.generation.utils import ALL_CACHE_NAMES

from maskwright.engine.embedded.pages import PageTable
from maskwright.engine.embedded.runner import Chunk, Masks


def use_stock_attention(model: PreTrainedModel) -> None:
    # SDPA would leave the soft cap out.
    capped = getattr(model.config.get_text_config(), "attn_logit_softcapping", None)
    fused = model._supports_sdpa and model._can_set_attn_implementation() and not capped
    model.set_attn_implementation("sdpa" if fused else "eager")


@dataclass(slots=True)
class _State:
    unfed: list[int] = field(default_factory=list)
    cache: dict[str, Any] = field(default_factory=dict)  # Under the keyword that this model takes it by.


class StockRunner:
    """Pages only meter memory here. A sequence's cache lives as long as its page table does."""

    rolls_back = False  # A recurrent state cannot be wound back.

    def __init__(self, model: PreTrainedModel) -> None:
        use_stock_attention(model)
        self._model = model
        self._options = {"logits_to_keep": 1} if "logits_to_keep" in inspect.signature(model.forward).parameters else {}
        self._states: WeakKeyDictionary[PageTable, _State] = WeakKeyDictionary()

    @property
    def bytes_per_token(self) -> int:
        """An estimate, as if every layer kept all its keys and values."""
        config = self._model.config.get_text_config()
        heads, head_size = getattr(config, "num_key_value_heads", None), getattr(config, "head_dim", None)
        width = heads * head_size if isinstance(heads, int) and isinstance(head_size, int) else config.hidden_size
        return int(2 * config.num_hidden_layers * width * self._model.dtype.itemsize)

    def size_pool(self, slots: int) -> None:
        """The model allocates its caches itself."""

    @torch.inference_mode()
    def forward(self, chunks: Sequence[Chunk], masks: Masks | None = None) -> torch.Tensor:
        rows = []
        for chunk in chunks:
            if chunk.start == 0:
                self._states[chunk.table] = _State()
            state = self._states[chunk.table]
            # A prompt goes in whole, since some recurrent layers take several tokens for the start of a new sequence.
            state.unfed += chunk.tokens
            if chunk.samples:
                tokens = torch.tensor([state.unfed], device=self._model.device)
                output = self._model(input_ids=tokens, use_cache=True, **self._options, **state.cache)
                self._states[chunk.table] = _State(cache={key: output[key] for key in ALL_CACHE_NAMES if key in output})
                rows.append(output.logits[0, -1])
        return torch.stack(rows) if rows else torch.empty(0, 0)
