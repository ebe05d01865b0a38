import pytest

from maskwright.engine import Catalogue
from maskwright_bench import pipeline
from maskwright_bench.errors import BenchmarkError
from maskwright_bench.interfaces import files, start_up
from maskwright_bench.interfaces.probes import PROBES
from maskwright_bench.interfaces.run import INTERFACES, START_UP, run


def test_every_probe_gets_its_scripted_reply_at_each_size():
    report = run("smollm2-135m", [name for name in INTERFACES if name != START_UP], scale=0.002, rounds=1)
    assert not report.failures
    assert len(report.data["rows"]) == len(PROBES)
    for row in report.data["rows"]:
        assert row["sizes"][2] == 10 * row["sizes"][1]
        assert row["growth"] == row["ms"][2] / row["ms"][1]


def test_a_wrong_reply_has_no_time(monkeypatch):
    monkeypatch.setattr(files, "REPLY", '{"other": 1}')
    report = run("smollm2-135m", ["batch"], scale=0, rounds=1)
    assert (report.data["rows"], list(report.failures)) == ([], ["batch, chat requests"])


def test_a_command_that_fails_has_no_start_up_time():
    with pytest.raises(BenchmarkError, match="did not start"):
        start_up.serve("no such model")


def test_the_pipeline_alone_counts_its_rows(monkeypatch):
    monkeypatch.setattr(pipeline, "apart", lambda work: work())
    [alone] = pipeline.run(Catalogue.load().resolve("smollm2-135m"), None, [20], documents=0, rounds=1).data["alone"]
    assert alone["rows_a_second"] == 20 / alone["seconds"]
