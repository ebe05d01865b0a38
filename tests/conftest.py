import os
import shutil

import pytest

from maskwright.engine import Catalogue, load_engine

# Triton reads this when it is first imported.
if not shutil.which("nvidia-smi"):
    os.environ.setdefault("TRITON_INTERPRET", "1")


@pytest.fixture(scope="session")
def engine():
    engine = load_engine(Catalogue.load().resolve("smollm2-135m"))
    yield engine
    engine.close()


@pytest.fixture
def one_engine(engine, monkeypatch):
    """Whatever loads a model gets `engine`, and leaves it open."""
    monkeypatch.setattr(engine, "close", lambda: None)
    monkeypatch.setattr("maskwright.engine.embedded.loading.load", lambda *_, **__: engine)
