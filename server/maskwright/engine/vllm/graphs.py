"""Which CUDA graphs vLLM captures when drafts differ in length."""

from typing import Any

from vllm.config import CompilationConfig, CUDAGraphMode
from vllm.v1.attention.backend import AttentionCGSupport


class YieldingCompilation(CompilationConfig):  # type: ignore[misc]
    """vLLM refuses whole-step graphs for attention that no graph can hold, such as Llama 4's. Its default gives way."""

    def resolve_cudagraph_mode_and_sizes(self, support: Any, *arguments: Any, **options: Any) -> Any:
        if support == AttentionCGSupport.NEVER and self.cudagraph_mode == CUDAGraphMode.FULL:  # type: ignore[has-type]
            self.cudagraph_mode = CUDAGraphMode.FULL_AND_PIECEWISE
        return super().resolve_cudagraph_mode_and_sizes(support, *arguments, **options)
