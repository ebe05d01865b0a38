"""Prints what the installed vLLM requires, less torch and all that needs CUDA. `make test-vllm` installs the rest."""

import re
from importlib.metadata import requires

GPU_ONLY = re.compile(
    r"torch|nvidia|flashinfer|tilelang|pynvvideo|fastsafetensors|instanttensor|quack|tokenspeed|humming", re.IGNORECASE
)

if __name__ == "__main__":
    print("\n".join(line for line in requires("vllm") if not GPU_ONLY.match(line) and "extra ==" not in line))
