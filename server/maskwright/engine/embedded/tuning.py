"""Faster stand-ins for some of a model's layers. The check at load decides whether they stay."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from torch.nn import Module, Parameter, RMSNorm

from maskwright.engine.embedded.blocks import FusedBlock, can_fuse
from maskwright.engine.embedded.linear import PackedLinear, SparseHead, can_pack


@contextmanager
def tuned(model: Module, windows: Sequence[int | None]) -> Iterator[None]:
    """Swap the layers for good, unless the block raises. `windows` has each attention layer's sliding window."""
    swaps = []

    def swap_within(parent: Module) -> None:
        for name, layer in list(parent.named_children()):
            if (stand_in := _stand_in(name, layer, windows)) is None:
                swap_within(layer)
            else:
                setattr(parent, name, stand_in)
                swaps.append((parent, name, layer, stand_in))
                for packed in _packed(stand_in):
                    packed.release()

    try:
        swap_within(model)
        yield
    except Exception:
        while swaps:
            parent, name, layer, stand_in = swaps.pop()
            for packed in _packed(stand_in):
                packed.restore()
            setattr(parent, name, layer)
        raise


def _packed(stand_in: Module) -> list[PackedLinear]:
    return [part for part in stand_in.modules() if isinstance(part, PackedLinear)]


def _stand_in(name: str, layer: Any, windows: Sequence[int | None]) -> Module | None:
    if can_fuse(layer):
        return FusedBlock(layer, windows[layer.self_attn.layer_idx])
    if can_pack(layer):
        return SparseHead(layer) if name == "lm_head" else PackedLinear(layer)
    return _fused_norm(layer)


def _fused_norm(layer: Module) -> Module | None:
    """One operation in place of eight, for norms in Llama's style. Gemma's, which add 1, name their epsilon `eps`."""
    weight, epsilon = getattr(layer, "weight", None), getattr(layer, "variance_epsilon", None)
    if not type(layer).__name__.endswith("RMSNorm") or not isinstance(weight, Parameter) or epsilon is None:
        return None
    norm = RMSNorm(list(weight.shape), epsilon, device="meta")
    norm.weight = weight
    return norm
