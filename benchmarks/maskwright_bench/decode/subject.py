"""The model under test: real weights, or random ones of a real shape."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Any

import torch
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    LlamaConfig,
    PreTrainedModel,
    PreTrainedTokenizerBase,
    PreTrainedTokenizerFast,
)
from transformers.convert_slow_tokenizer import TikTokenConverter

from maskwright.engine import ModelSpec
from maskwright.engine.embedded.loading import read_model
from maskwright_bench.errors import BenchmarkError
from maskwright_bench.vocabularies import load_tokenizer

CONTEXT_LENGTH = 4096

# Llama 3.2 1B and Llama 3.1 8B: width, inner width, layers, heads, key heads, and whether the head is the embedding.
SHAPES = {
    "llama-1b": (2048, 8192, 16, 32, 8, True),
    "llama-8b": (4096, 14336, 32, 32, 8, False),
    "llama-tiny": (32, 64, 1, 2, 1, True),
}
_SPECIALS = ["<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"]
_TEMPLATE = (
    "{% for message in messages %}<|start_header_id|>{{ message.role }}<|end_header_id|>\n\n{{ message.content }}"
    "<|eot_id|>{% endfor %}<|start_header_id|>assistant<|end_header_id|>\n\n"
)


def require_shape(name: str) -> None:
    if name not in SHAPES:
        raise BenchmarkError(f"there is no shape {name!r}; choose from {', '.join(SHAPES)}")


@dataclass(frozen=True)
class Subject:
    spec: ModelSpec
    device: torch.device
    replays: bool  # The weights are random, so each sampled token is replaced by the gold's.
    vllm_arguments: Mapping[str, Any] = field(default_factory=dict)  # The same for stock vLLM and for our runtime.

    @classmethod
    def of_shape(cls, name: str, device: torch.device, folder: Path, vllm_arguments: Mapping[str, Any] = {}) -> Subject:
        """Writes the configuration and Llama 3's tokenizer to the folder."""
        require_shape(name)
        llama = load_tokenizer("llama3")
        ranks = str(files("llama_models") / "llama3" / "tokenizer.model")
        converter: Any = TikTokenConverter
        backend = converter(ranks, llama.split_pattern, extra_special_tokens=_SPECIALS).converted()
        tokenizer = PreTrainedTokenizerFast(tokenizer_object=backend, eos_token=_SPECIALS[-1], chat_template=_TEMPLATE)  # type: ignore[no-untyped-call]
        tokenizer.save_pretrained(folder)
        width, inner, layers, heads, key_heads, tied = SHAPES[name]
        settings = {
            "architectures": ["LlamaForCausalLM"],
            "vocab_size": len(llama.tokens),
            "hidden_size": width,
            "intermediate_size": inner,
            "num_hidden_layers": layers,
            "num_attention_heads": heads,
            "num_key_value_heads": key_heads,
            "tie_word_embeddings": tied,
            "max_position_embeddings": CONTEXT_LENGTH,
            "eos_token_id": tokenizer.eos_token_id,
        }
        LlamaConfig.from_dict(settings).save_pretrained(folder)
        dtype = "float32" if device.type == "cpu" else "bfloat16"
        spec = ModelSpec.model_validate({"name": name, "source": str(folder), "dtype": dtype})
        return cls(spec, device, True, {"load_format": "dummy", **vllm_arguments})

    def load(self) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
        if not self.replays:
            return read_model(self.spec, self.device)
        config = LlamaConfig.from_pretrained(self.spec.source)
        with self.device:
            model = AutoModelForCausalLM.from_config(config, dtype=getattr(torch, self.spec.dtype))  # type: ignore[no-untyped-call]
        return model.eval(), AutoTokenizer.from_pretrained(self.spec.source)
