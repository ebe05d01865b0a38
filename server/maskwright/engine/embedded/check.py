"""The start-up check: a runner is used only if it gives the logits of the model's own forward pass."""

from __future__ import annotations

import logging
import random
from collections.abc import Sequence
from itertools import cycle, islice

import torch
from transformers import PreTrainedConfig, PreTrainedModel

from maskwright.engine.embedded.packed import PackedRunner
from maskwright.engine.embedded.pages import PAGE_SIZE, PageAllocator, PageTable, pages_for
from maskwright.engine.embedded.runner import Chunk, EagerRunner, Limits, Runner
from maskwright.engine.embedded.stock import StockRunner, use_stock_attention
from maskwright.engine.embedded.tuning import tuned

logger = logging.getLogger(__name__)

# A sequence's mean error, relative to the spread of its logits. Unrelated logits score about 1.4.
_TOLERANCES = {torch.float32: 1e-3, torch.float16: 0.03, torch.bfloat16: 0.15}
_PROBE_SEQUENCES = 3
_BUCKET_SAMPLES = 8


class MismatchError(Exception):
    """A runner does not compute what the model does."""


def choose_runner(model: PreTrainedModel, probe: Probe, context_length: int) -> EagerRunner:
    """The packed runner if it proves right, else the stock one."""
    try:
        packed = PackedRunner(model)
        probe.check_packed(packed)
        _check_layers(model.config.get_text_config(), packed.windows, context_length)
    except Exception as error:  # An architecture that does not fit may raise anything.
        logger.warning("This model runs on its stock cache, which is slower. The packed path does not fit: %s", error)
        stock = StockRunner(model)
        probe.check_stock(stock)
        return stock
    try:
        with tuned(model, packed.windows):
            probe.check_packed(packed)
    except Exception as error:
        logger.warning("This model keeps its own linear layers and norms, which are slower: %s", error)
    return packed


def with_graphs(model: PreTrainedModel, probe: Probe, packed: PackedRunner, limits: Limits) -> Runner:
    """The graph runner if it can be captured and proves right, else the packed one."""
    try:
        from maskwright.engine.embedded.graphs.runner import GraphRunner

        graphs = GraphRunner(model, packed.layers, limits._replace(chunks=max(limits.chunks, _PROBE_SEQUENCES)))
        probe.check_packed(graphs)
        probe.check_lengths(graphs, packed, [size for size in graphs.sizes if size <= limits.context])
    except Exception as error:  # Triton may be absent, and a layer that waits for the host cannot be captured.
        logger.warning("This model runs without CUDA graphs, which is slower: %s", error)
    else:
        return graphs
    probe.check_packed(packed)  # Some faults leave the device unusable, and then loading must fail.
    return packed


class Probe:
    """Three short sequences, of which the first two share a page, and the logits that they should get."""

    @torch.inference_mode()
    def __init__(self, model: PreTrainedModel) -> None:
        use_stock_attention(model)
        # Low ids are common text in most vocabularies; untrained rare ones magnify rounding.
        ids = range(min(model.config.get_text_config().vocab_size, 4096))
        draw = random.Random(0).choices
        prefix = draw(ids, k=PAGE_SIZE)
        self._texts = [prefix + draw(ids, k=18), prefix + draw(ids, k=8), draw(ids, k=10)]
        self._wrong_guesses = draw(ids, k=3)
        self._expected = [
            model(input_ids=torch.tensor([text], device=model.device), use_cache=False).logits[0].float()
            for text in self._texts
        ]
        self._tolerance = _TOLERANCES[model.dtype]
        self.width: int = self._expected[0].shape[-1]

    def check_packed(self, runner: Runner) -> None:
        (a, b, c), pages = self._texts, PageAllocator(8)
        first, third = PageTable(), PageTable()
        pages.grow(first, PAGE_SIZE)
        second = PageTable(first.pages.copy())
        for table, text in ((third, c), (second, b), (first, a)):
            pages.grow(table, len(text))
        steps = [
            # A step with no logits and a step of one token each take kernels of their own on some devices.
            [Chunk(first, 0, a[:11], 0), Chunk(third, 0, c[:4], 0)],
            [Chunk(third, 4, c[4:5], 1)],
            [Chunk(third, 5, c[5:6], 1), Chunk(first, 11, a[11:30], 3)],
            [Chunk(second, 16, b[16:19] + self._wrong_guesses, 0), Chunk(first, 30, a[30:31], 1)],
            [Chunk(first, 31, a[31:], 3), Chunk(second, 19, b[19:], 5), Chunk(third, 6, c[6:], 4)],
        ]
        self._compare(runner, steps, dict(zip((first, second, third), self._expected, strict=True)))

    def check_lengths(self, runner: Runner, reference: Runner, lengths: Sequence[int]) -> None:
        """One chunk of each length, against a runner that has passed."""
        for length in lengths:
            text = list(islice(cycle(self._texts[0]), length))
            chunk = Chunk(PageTable(list(range(pages_for(length)))), 0, text, min(length, _BUCKET_SAMPLES))
            found = runner.forward([chunk]).float()  # First, since the two share a pool.
            self._require(list(map(_error, found, reference.forward([chunk]).float())))

    def check_stock(self, runner: Runner) -> None:
        text, table = self._texts[0], PageTable()
        steps = [[Chunk(table, 0, text[:30], 1)], *([Chunk(table, at, [text[at]], 1)] for at in range(30, len(text)))]
        self._compare(runner, steps, {table: self._expected[0]})

    def _compare(
        self, runner: Runner, steps: Sequence[Sequence[Chunk]], expected: dict[PageTable, torch.Tensor]
    ) -> None:
        errors: dict[PageTable, list[float]] = {table: [] for table in expected}
        for chunks in steps:
            logits = runner.forward(chunks).float()
            if len(logits) != sum(chunk.samples for chunk in chunks):
                raise MismatchError("it cannot give logits at chosen positions")
            for chunk, rows in zip(chunks, torch.split(logits, [chunk.samples for chunk in chunks]), strict=True):
                errors[chunk.table] += map(_error, rows, expected[chunk.table][list(chunk.sampled)])
        for found in errors.values():
            self._require(found)

    def _require(self, errors: Sequence[float]) -> None:
        if not (mean := sum(errors) / len(errors)) <= self._tolerance:
            raise MismatchError(f"its logits differ from the stock forward pass by {mean:.1%}")


def _error(found: torch.Tensor, expected: torch.Tensor) -> float:
    # Some models pin unused ids to the lowest float, which would drown every other difference.
    used = ~(expected < -1e4)
    return float((found - expected)[used].std() / expected[used].std())


def _check_layers(config: PreTrainedConfig, windows: Sequence[int | None], context_length: int) -> None:
    """What a short probe cannot see: a window longer than itself, or a recurrent layer whose effect is faint."""
    window = getattr(config, "sliding_window", None)
    kinds = getattr(config, "layer_types", None)
    kinds = kinds or ["sliding_attention" if window else "full_attention"] * config.num_hidden_layers
    if other := set(kinds) - {"full_attention", "sliding_attention"}:
        raise MismatchError(f"it has {', '.join(sorted(other))} layers")
    if len(windows) != len(kinds):
        raise MismatchError(f"its {len(kinds)} layers call attention {len(windows)} times")
    for kind, asked in zip(kinds, windows, strict=True):
        declared = window if kind == "sliding_attention" else None
        if min(declared or context_length, context_length) != min(asked or context_length, context_length):
            raise MismatchError("its layers do not pass their sliding window to attention")
