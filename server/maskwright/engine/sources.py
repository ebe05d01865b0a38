"""Reading a model's files, on any runtime, and saying why that failed."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from huggingface_hub.errors import RepositoryNotFoundError, RevisionNotFoundError
from transformers import AutoConfig, AutoTokenizer, PreTrainedTokenizerBase

from maskwright.engine.catalogue import ModelSpec
from maskwright.engine.devices import is_out_of_memory
from maskwright.failures import Failure


def origin(spec: ModelSpec) -> dict[str, Any]:
    """Left unset, `trust_remote_code` would ask at the terminal."""
    return {"revision": spec.revision or "main", "trust_remote_code": spec.trust_remote_code}


def read_tokenizer(spec: ModelSpec) -> PreTrainedTokenizerBase:
    AutoConfig.from_pretrained(spec.source, **origin(spec))  # Its errors tell best what is wrong with a source.
    tokenizer: PreTrainedTokenizerBase = AutoTokenizer.from_pretrained(spec.source, **origin(spec))
    return tokenizer


@contextmanager
def explaining(spec: ModelSpec) -> Iterator[None]:
    try:
        yield
    except Failure:
        raise
    except Exception as error:  # Damaged files and unknown architectures raise every kind.
        raise _explain(spec, error) from error


def _explain(spec: ModelSpec, error: Exception) -> Failure:
    if isinstance(error.__cause__, RepositoryNotFoundError | RevisionNotFoundError):
        revision = f" at revision {spec.revision!r}" if spec.revision else ""
        return Failure(
            "model_not_found",
            f"{spec.source!r} is no folder, and the hub offers no such model{revision}. "
            "A private or gated model needs `hf auth login`.",
        )
    if is_out_of_memory(error):
        return Failure("out_of_memory", f"{spec.name} does not fit in memory: {error}")
    if "trust_remote_code" in str(error) and not spec.trust_remote_code:
        return Failure(
            "model_load_failed",
            f"{spec.name} needs code from its own repository, which is not run by default. "
            "If you trust it, give it an entry in models.yaml with `trust_remote_code: true`.",
        )
    return Failure("model_load_failed", f"{spec.name} cannot be loaded: {error}")
