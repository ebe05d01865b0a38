"""Where a job's model runs: in this process, or behind a server."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import cached_property
from pathlib import Path
from typing import Self

from maskwright.engine import DEFAULT_MAX_CONCURRENCY, Catalogue, Engine, ModelSpec, load_engine
from maskwright.extract.client import Client
from maskwright.extract.local import LocalModel
from maskwright.extract.pipeline import Pipeline
from maskwright.extract.remote import RemoteModel

_MODEL_SUFFIXES = {".safetensors", ".bin", ".model", ".jinja"}
_SAMPLES = 64  # blocks of each of a model's files, in its fingerprint


class Host:
    """Finds the model at once, and loads it only when `model` is first read."""

    def __init__(
        self,
        model: str | ModelSpec | Engine | None = None,
        *,
        server: str | None = None,
        api_key: str | None = None,
        catalogue: Path | None = None,
        device: str | None = None,
        max_concurrency: int = DEFAULT_MAX_CONCURRENCY,
        drafts: bool = True,
        tell: Callable[[str], object] = lambda message: None,
    ) -> None:
        self._device, self._max_concurrency, self._drafts, self._tell = device, max_concurrency, drafts, tell
        self._source: ModelSpec | RemoteModel | Engine
        with ExitStack() as self._owned:
            # Twice an engine's batch, so that a prompt is ready whenever it has room.
            self.pipeline = Pipeline(max_concurrency if server else 2 * max_concurrency)
            self._owned.callback(self.pipeline.close)
            if isinstance(model, ModelSpec):
                self._source, self.name = model, model.name
            elif not (model is None or isinstance(model, str)):
                if server:
                    raise ValueError("give an engine or a server, not both")
                self._source, self.name = model, str(model.tokenizer.name_or_path)
            elif server:
                client = Client(server, api_key)
                self._owned.callback(lambda: self.pipeline.submit(client.close()).result())
                self._source = RemoteModel(client, *self.pipeline.submit(client.find_model(model)).result())
                self.name = self._source.name
            else:
                self._source = Catalogue.load(catalogue).resolve(model, device=device)
                self.name = self._source.name
            self._owned = self._owned.pop_all()

    @property
    def identity(self) -> str:
        return identity(self._source) if isinstance(self._source, ModelSpec) else self.name

    @cached_property
    def model(self) -> LocalModel | RemoteModel:
        source = self._source
        if isinstance(source, ModelSpec):
            self._tell(f"Loading {source.name}")
            engine = load_engine(
                source, device=self._device, max_concurrency=self._max_concurrency, drafts=self._drafts
            )
            return LocalModel(self._owned.enter_context(closing(engine)))
        return source if isinstance(source, RemoteModel) else LocalModel(source)

    def close(self) -> None:
        self._owned.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def identity(spec: ModelSpec) -> str:
    """Differs where the model's replies would, as far as can be told without loading it."""
    folder = Path(spec.source)
    source = _fingerprint(folder) if folder.is_absolute() and folder.is_dir() else spec.source
    return f"{source}@{spec.revision} {spec.dtype} {spec.quantization or ''}".rstrip()


def _fingerprint(folder: Path) -> str:
    """Survives a copy or a move, and notices a new checkpoint saved in the old one's place."""
    hashed = hashlib.sha256()
    for path in sorted(folder.iterdir()):
        if path.is_file() and (path.suffix in _MODEL_SUFFIXES or path.name.endswith(("config.json", "tokenizer.json"))):
            with path.open("rb") as file:
                for sample in range(_SAMPLES):
                    file.seek(path.stat().st_size * sample // _SAMPLES)
                    hashed.update(file.read(4096))
    return hashed.hexdigest()
