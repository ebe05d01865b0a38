"""What in Dockerfile.gpu can fall behind the code. No image is built."""

import json
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from typer.testing import CliRunner

from maskwright.cli import app
from maskwright.engine import Catalogue
from maskwright.failures import Failure

ROOT = Path(__file__).parents[2]
DOCKERFILE = (ROOT / "Dockerfile.gpu").read_text()
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())

# Prints each cached kernel that has no code yet. One that only other kernels call comes within theirs.
UNLOADED = """
import gc, sys
from numba.core.registry import CPUDispatcher
kernels = [each for each in gc.get_objects() if type(each) is CPUDispatcher and each.stats.cache_path]
inner = {name for kernel in gc.get_objects() if isinstance(kernel, CPUDispatcher) for name in kernel.__code__.co_names}
assert kernels
print(*(each.__name__ for each in kernels if not each.signatures and each.__name__ not in inner))
"""


def found(pattern):
    return re.search(pattern, DOCKERFILE, re.MULTILINE | re.DOTALL)[1]


def test_the_base_and_the_extras_are_the_projects():
    extras = PYPROJECT["project"]["optional-dependencies"]
    assert f"vllm=={found(r'vllm-openai:v([0-9.]+)')}" in extras["vllm"]
    assert set(found(r"'\.\[(.*?)\]'").split(",")) <= extras.keys()


def test_all_that_the_wheel_needs_is_copied():
    wheel, copied = PYPROJECT["tool"]["hatch"]["build"]["targets"]["wheel"], set()
    for sources in re.findall(r"^COPY (.*) \S+$", DOCKERFILE, re.MULTILINE):
        copied.update(sources.split())
    needed = [*wheel["packages"], *wheel["force-include"], PYPROJECT["project"]["readme"]]
    assert {Path(path).parts[0] for path in needed} <= copied
    assert copied == set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE))


def test_every_model_is_put_on_vllm(monkeypatch):
    monkeypatch.setenv("MASKWRIGHT_RUNTIME", found(r"MASKWRIGHT_RUNTIME=(\w+)"))
    assert {Catalogue.load().resolve(name).runtime for name in ("qwen3-4b", "owner/name")} == {"vllm"}
    monkeypatch.setenv("MASKWRIGHT_RUNTIME", "gpu")
    with pytest.raises(Failure, match="MASKWRIGHT_RUNTIME must be embedded or vllm"):
        Catalogue.load()


@pytest.mark.parametrize("key", [None, "", " "])
def test_the_entry_point_needs_a_key(key):
    _, *arguments = json.loads(found(r"^ENTRYPOINT (.*?)$"))
    result = CliRunner().invoke(app, [*arguments, "--model", "smollm2-135m"], env={"MASKWRIGHT_API_KEY": key})
    assert result.exit_code == 1 and "MASKWRIGHT_API_KEY" in result.stderr


def test_the_build_compiles_every_kernel():
    module = found(r"python3 -m (maskwright\S+)")
    script = f"import runpy; runpy.run_module({module!r}, run_name='__main__'){UNLOADED}"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == []
