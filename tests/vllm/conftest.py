import pytest

from tests.engine.conftest import ON_VLLM


@pytest.fixture(autouse=True, scope="session")
def needs_vllm():
    if not ON_VLLM:
        pytest.skip("`make test-vllm` runs these, in an environment that has vLLM")
