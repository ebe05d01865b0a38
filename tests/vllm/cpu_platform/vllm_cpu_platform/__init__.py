"""A platform plug-in on which vLLM's GPU model runner works on a CPU.

It needs TRITON_INTERPRET=1, and CUDA_VISIBLE_DEVICES empty, or vLLM turns Triton off for want of a driver.
The engine core, scheduler, executors and model runner are vLLM's own. Only attention is replaced, for speed.
"""


def platform():
    return "vllm_cpu_platform.device.InterpretedPlatform"
