"""Everything that needs a GPU, as one report."""

import re
import shutil
import subprocess
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from maskwright_bench import sampling
from maskwright_bench.decode import results
from maskwright_bench.decode.run import Plan
from maskwright_bench.decode.run import run as decode
from maskwright_bench.decode.subject import Subject, require_shape
from maskwright_bench.errors import BenchmarkError
from maskwright_bench.processes import apart
from maskwright_bench.report import Report, machine, table, versions

Plot = Callable[[Report, Path], None]


def require_gpu() -> torch.device:
    if not torch.cuda.is_available():
        raise BenchmarkError("this needs a CUDA GPU, and torch finds none; `bench decode` runs on a CPU")
    if not find_spec("matplotlib"):
        raise BenchmarkError("the plots need matplotlib, which comes with maskwright[bench]")
    return torch.device("cuda")


def run(
    device: torch.device,
    shapes: Sequence[str],
    plan: Plan,
    out: Path,
    *,
    samples: bool,
    vllm_arguments: Mapping[str, Any],
) -> Report:
    """Writes to `out` after each part, so that a run which is cut short keeps its figures."""
    parts: dict[str, tuple[Callable[[], Report], Plot]] = {}
    if samples:
        parts["sampling"] = partial(apart, sampling.run), sampling.plot
    for shape in shapes:
        require_shape(shape)
        parts[shape] = partial(_decode, shape, device, plan, vllm_arguments), results.plot

    data: dict[str, Any] = {"gpus": _gpus(), "machine": machine(), "cuda": torch.version.cuda, "versions": versions()}
    sections = [
        "# GPU benchmarks",
        "## Hardware and versions",
        f"GPUs: {'; '.join(data['gpus']) or 'none found'}. CUDA {data['cuda'] or 'absent'}.\n{machine()}.",
        table(["Package", "Version"], data["versions"].items()),
    ]
    failures: dict[str, str] = {}
    for name, (measure, plot) in parts.items():
        try:
            part = measure()
        except Exception as error:  # Whatever it is, the other parts are still worth having.
            part = Report(name, f"# {name}\n\nFAILED: {error}", {"rows": []}, {"all": str(error)})
        failures |= {f"{name}, {what}": failure for what, failure in part.failures.items()}
        sections.append(re.sub("^#", "##", part.markdown, flags=re.MULTILINE))
        if part.data["rows"]:
            plot(part, out / f"gpu-{name}.png")
            sections.append(f"![{name}](gpu-{name}.png)")
        data[name] = part.data
        Report("gpu", "\n\n".join(sections), data, failures).write(out)
    return Report("gpu", "\n\n".join(sections), data, failures)


def _decode(shape: str, device: torch.device, plan: Plan, vllm_arguments: Mapping[str, Any]) -> Report:
    with TemporaryDirectory() as folder:
        return decode(Subject.of_shape(shape, device, Path(folder), vllm_arguments), plan)


def _gpus() -> list[str]:
    """Asked of the driver, since torch would take GPU memory from the engines for as long as this process lives."""
    if not (program := shutil.which("nvidia-smi")):
        return []
    query = [program, "--query-gpu=name,memory.total,driver_version", "--format=csv,noheader"]
    lines = subprocess.run(query, capture_output=True, text=True, check=False).stdout.splitlines()
    return [", driver ".join(line.rsplit(", ", 1)) for line in lines]
