"""Numba's kernels, when a command starts. Run as a module, it fills the cache for an image that serves on a GPU."""

from collections.abc import Iterator
from contextlib import contextmanager

from numba.core import event

from maskwright.cli.reporting import tell
from maskwright_grammars import Vocabulary, compile_schema

_EVERY_KERNEL = {
    "anyOf": [
        {"type": "number", "minimum": 0.5},
        {"type": "string", "pattern": "^a+b?$", "minLength": 2},
        {"type": "array", "items": {"type": "string", "pattern": "^[a-z]{9}$"}, "minItems": 2, "uniqueItems": True},
    ]
}


def warm_kernels(vocabulary: Vocabulary) -> None:
    """Loading a kernel holds the GIL, so it is done before any request is decoding. A vocabulary loads the masks'."""
    compile_schema(_EVERY_KERNEL, vocabulary)


@contextmanager
def announcing_kernels() -> Iterator[None]:
    class Once(event.Listener):  # type: ignore[misc]
        told = False

        def on_start(self, _: object) -> None:
            if not self.told:
                self.told = True
                tell("Compiling kernels. It takes up to a minute, and only the first start after an install does it.")

        def on_end(self, _: object) -> None:
            pass

    with event.install_listener("numba:compile", Once()):
        yield


def _compile_all() -> None:
    import numpy as np
    import torch
    from tokenizers import Tokenizer, models
    from transformers import PreTrainedTokenizerFast

    from maskwright.engine.guide import Guide
    from maskwright.engine.sampling import make_sampler
    from maskwright.engine.sampling.mask_pool import MaskPool

    vocabulary, cpu = Vocabulary([*(bytes([byte]) for byte in range(256)), None], eos_ids=[256]), torch.device("cpu")
    warm_kernels(vocabulary)
    Guide(PreTrainedTokenizerFast(tokenizer_object=Tokenizer(models.BPE())), vocabulary, drafts=True)  # type: ignore[no-untyped-call]
    make_sampler(cpu, torch.float32, 64, 1)
    MaskPool(cpu, 2, 1).place(np.zeros((1, 2), np.int32))


if __name__ == "__main__":
    _compile_all()
