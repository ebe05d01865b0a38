"""Numba's kernels, when a command starts."""

from collections.abc import Iterator
from contextlib import contextmanager

from numba.core import event

from maskwright.cli.reporting import tell
from maskwright_grammars import Vocabulary, compile_schema

_EVERY_KERNEL = {"anyOf": [{"type": "number", "minimum": 0.5}, {"type": "string", "pattern": "^a+b?$", "minLength": 2}]}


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
