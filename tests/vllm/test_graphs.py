"""A CPU captures no graph, so these stop at vLLM's choice of them."""

import pickle

import pytest

from maskwright.engine import ModelSpec
from maskwright.engine.vllm import prepare
from maskwright.engine.vllm.arguments import engine_arguments
from tests.engine.tiny import save_tiny


@pytest.mark.parametrize(
    ("support", "expected"), [("ALWAYS", "FULL"), ("UNIFORM_BATCH", "FULL_AND_PIECEWISE"), ("NEVER", "PIECEWISE")]
)
def test_each_kind_of_attention_gets_the_best_graphs_that_it_supports(tmp_path, support, expected):
    spec = ModelSpec(name="tiny", source=str(save_tiny(tmp_path)), dtype="float32", runtime="vllm")
    prepare(spec)
    from vllm.config import CompilationMode, CUDAGraphMode
    from vllm.v1.attention.backend import AttentionCGSupport

    from maskwright.engine.vllm.loading import engine_config

    arguments = engine_arguments(spec, 8, drafts=True)
    compilation = pickle.loads(pickle.dumps(engine_config(arguments, "mp"))).compilation_config  # As a worker gets it.
    # vLLM has turned these off, for want of a GPU.
    compilation.mode, compilation.splitting_ops = CompilationMode.VLLM_COMPILE, list(compilation._attention_ops)
    compilation.cudagraph_mode = CUDAGraphMode[arguments["compilation_config"]["cudagraph_mode"]]
    assert compilation.resolve_cudagraph_mode_and_sizes(AttentionCGSupport[support], support, 17).name == expected
