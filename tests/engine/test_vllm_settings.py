"""What is settled before vLLM is imported."""

import os
import tomllib
from importlib.metadata import PackageNotFoundError
from pathlib import Path

import pytest

from maskwright.engine import ModelSpec, load_engine, vllm
from maskwright.engine.vllm.arguments import engine_arguments
from maskwright.failures import Failure


def spec(**settings):
    return ModelSpec(name="big", source="acme/big", runtime="vllm", **settings)


def test_the_extra_pins_the_tested_release():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert project["optional-dependencies"]["vllm"] == [f"vllm=={vllm.TESTED_VERSION}"]


def test_a_missing_or_untested_release_is_refused(monkeypatch):
    def missing(name):
        raise PackageNotFoundError(name)

    for version, code, message in [
        (missing, "missing_extra", "vllm extra"),
        (lambda _: "0.37.0", "untested_version", "0.37.0"),
    ]:
        monkeypatch.setattr(vllm, "version", version)
        with pytest.raises(Failure, match=message) as caught:
            load_engine(spec())
        assert caught.value.code == code


@pytest.mark.parametrize(("executor", "address"), [("auto", "127.0.0.1"), ("ray", None)])
def test_nothing_is_reported_and_one_machine_stays_on_loopback(monkeypatch, executor, address):
    monkeypatch.setattr(vllm, "version", lambda _: f"{vllm.TESTED_VERSION}+cu130")
    monkeypatch.setattr(os, "environ", {"VLLM_CONFIGURE_LOGGING": "1"})
    vllm.prepare(spec(executor=executor))
    names = ("VLLM_NO_USAGE_STATS", "VLLM_HOST_IP", "VLLM_CONFIGURE_LOGGING")
    assert list(map(os.environ.get, names)) == ["1", address, "1"]


def test_settings_reach_vllm_under_its_own_names():
    extra = {"load_format": "dummy", "compilation_config": {"mode": 0}}
    given = spec(tensor_parallel=4, pipeline_parallel=2, quantization="fp8", memory_share=0.5, vllm_arguments=extra)
    expected = {
        "tensor_parallel_size": 4,
        "pipeline_parallel_size": 2,
        "quantization": "fp8",
        "gpu_memory_utilization": 0.5,
        "max_num_seqs": 32,
        "load_format": "dummy",
        "compilation_config": {"mode": 0, "cudagraph_mode": "FULL"},
    }
    arguments = engine_arguments(given, 32, drafts=True)
    assert {name: arguments[name] for name in expected} == expected


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("tensor_parallel_size", "give `tensor_parallel`"),
        ("logits_processors", "samples"),
        ("masked_token_ids", "samples"),
        ("speculative_config", "drafts"),
    ],
)
def test_an_argument_that_would_be_ignored_or_overruled_is_refused(name, reason):
    with pytest.raises(Failure, match=f"models.big.vllm_arguments.{name}: .*{reason}"):
        engine_arguments(spec(vllm_arguments={name: 2}), 8, drafts=True)
