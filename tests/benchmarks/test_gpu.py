import json
import os
from functools import partial

import pytest
import torch
from typer.testing import CliRunner

from maskwright_bench import cli, gpu, sampling
from maskwright_bench.decode import run as decode
from maskwright_bench.processes import apart
from maskwright_bench.report import Report


def dying_without_drafts(work):
    return apart(partial(os._exit, 9) if work.args[0] == "no-drafts" else work)


def test_without_a_gpu_the_command_refuses(monkeypatch, tmp_path):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    result = CliRunner().invoke(cli.app, ["gpu", "--out", str(tmp_path)])
    assert result.exit_code == 1
    assert "needs a CUDA GPU" in result.output


@pytest.mark.skipif(torch.cuda.is_available(), reason="it needs the sampling part to fail")
def test_the_run_goes_on_past_failures_and_writes_figures_a_plot_and_a_report(monkeypatch, tmp_path):
    pytest.importorskip("llama_models", reason="the Llama 3 tokenizer is not installed")
    monkeypatch.setattr(gpu, "require_gpu", lambda: torch.device("cpu"))
    monkeypatch.setattr(gpu, "apart", lambda work: work())
    monkeypatch.setattr(decode, "apart", dying_without_drafts)
    sizes = ["--workloads", "orders", "--documents", "2", "--per-client", "1", "--concurrency", "1,2"]
    result = CliRunner().invoke(
        cli.app, ["gpu", "--shapes", "llama-tiny", *sizes, "--engines", "no-drafts,maskwright", "--out", str(tmp_path)]
    )
    assert result.exit_code == 1, result.output

    data = json.loads((tmp_path / "gpu.json").read_text())
    assert list(data["failures"]) == ["sampling, all", "llama-tiny, no-drafts"]
    assert data["versions"]["torch"].startswith(torch.__version__.partition("+")[0])
    rows = data["llama-tiny"]["rows"]
    assert [(row["engine"], row["concurrency"], row["documents"]) for row in rows] == [
        ("maskwright", 1, 1),
        ("maskwright", 2, 2),
    ]
    assert (tmp_path / "gpu-llama-tiny.png").read_bytes().startswith(b"\x89PNG")
    report = (tmp_path / "gpu.md").read_text(encoding="utf-8")
    for words in (data["machine"], "RANDOM WEIGHTS", "FAILED: no-drafts (the process died", "](gpu-llama-tiny.png)"):
        assert words in report


def test_sampling_is_plotted(tmp_path):
    rows = [{"batch": n, "mode": mode, "device_us": n, "peer_device_us": 9} for n in (1, 8) for mode in sampling.MODES]
    sampling.plot(Report("sampling", "", {"gpu": "none", "rows": rows}), tmp_path / "plot.png")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
