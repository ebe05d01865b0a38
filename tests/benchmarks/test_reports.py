import json

import pytest
from jsonschema import validate
from typer.testing import CliRunner

from maskwright_bench import cli, coverage, depth, masks, nesting, vocabularies
from maskwright_bench.corpus import Case, Instance
from maskwright_bench.engines import OURS
from maskwright_bench.judge import Outcome, Result
from maskwright_bench.runner import EngineRun, Run, Setup
from maskwright_bench.vocabularies import load_tokenizer
from maskwright_bench.worker import Limits

REFUSED = Result(Outcome.REFUSED, "why")


def passed(*mask_us):
    return Result(Outcome.PASSED, "", 1_000_000, [us * 1000 for us in mask_us], [500] * len(mask_us))


def run_of(cases, **results):
    engines = {name: EngineRun("1", 0.5, of) for name, of in results.items()}
    return Run(Setup(list(results), "bytes", Limits(1, 1, 1)), cases, engines, {"glrmask": "not installed"})


def bench(*arguments):
    return CliRunner().invoke(cli.app, list(map(str, arguments)))


def test_each_pair_is_compared_on_its_own_schemas():
    run = run_of(
        [Case(name, True, ()) for name in "abc"],
        maskwright=[passed(1, 1, 1), passed(5), REFUSED],
        llguidance=[passed(4, 4, 4), passed(20), passed(900)],
        xgrammar=[REFUSED, passed(10)],
        **{"outlines-core": []},
    )
    report = masks.summarise(run, "core")
    pairs = report.data["pairs"]
    assert {name: (pair["ours"]["schemas"], pair["ratio"]["mask_mean_us"]) for name, pair in pairs.items()} == {
        "llguidance": (2, 4),
        "xgrammar": (1, 2),
        "outlines-core": (0, None),
    }
    assert pairs["llguidance"]["ours"]["mask_mean_us"] == 2  # over masks, not over schemas
    assert pairs["llguidance"]["peer"]["warm_mask_mean_us"] == 0.5
    assert report.data["schemas"]["llguidance"]["c"]["mask_max_us"] == 900
    assert "Absent: glrmask" in report.markdown


def test_a_keyword_has_the_masks_of_the_schemas_that_use_it():
    schemas = [{"items": {"pattern": "a"}}, {"properties": {"pattern": {"format": "date"}}}, {"not": {"pattern": "b"}}]
    cases = [Case(str(number), schema, ()) for number, schema in enumerate(schemas)]
    run = run_of(cases, maskwright=[passed(2, 2), passed(1), passed(8)], llguidance=[passed(10, 10), passed(3)])
    found = masks.summarise(run, "all").data["by_keyword"]
    assert [(name, of["ours"]["mask_mean_us"]) for name, of in found.items()] == [
        *[("not", 8), ("pattern", 4), ("items", 2), ("format", 1), ("properties", 1)]
    ]
    assert found["pattern"]["pairs"]["llguidance"]["ratio"]["mask_mean_us"] == 5


def test_the_suite_is_counted_apart_and_together():
    cases = [Case("a", True, (), "draft7"), Case("b", True, (), "draft7", optional=True), Case("c", True, (), "draft4")]
    parts = coverage.summarise(run_of(cases, maskwright=[passed(), REFUSED, REFUSED])).data["parts"]
    assert {part: (of[OURS]["passed"], of[OURS]["run"]) for part, of in parts.items()} == {
        "draft4, required": (0, 1),
        "draft4, all": (0, 1),
        "draft7, required": (1, 1),
        "draft7, optional": (0, 1),
        "draft7, all": (1, 2),
    }


@pytest.mark.parametrize("vocabulary", ["llama3", "bytes"])
def test_depth_is_all_that_changes(vocabulary):
    tokenizer, timed = load_tokenizer(vocabulary), set()
    for levels in depth.DEPTHS:
        text = Instance.of(nesting.document(levels)).text
        assert sum(map(text.partition('"records"')[0].count, "[{")) == levels
        timed.add(tuple(tokenizer.encode(text)[nesting.record_tokens(text, tokenizer)]))
    assert len(timed) == 1
    assert len(timed.pop()) > 500


@pytest.mark.parametrize("shape", nesting.SHAPES)
def test_nested_documents_fit_their_schemas(shape):
    for levels in (1, 2, 64):
        validate(nesting.document(levels), nesting.schema(shape, levels))


def test_depth_runs_without_the_extra(tmp_path, monkeypatch):
    for module in (cli.grammars, vocabularies):
        monkeypatch.setattr(module, "find_spec", lambda name: None)
    monkeypatch.setattr("maskwright_bench.runner.find_spec", lambda name: name == "maskwright_grammars" or None)
    monkeypatch.chdir(tmp_path)
    result = bench("depth")
    assert result.exit_code == 0, result.output
    for package in ("llama-models", "matplotlib", "llguidance"):
        assert f"{package} is not installed" in result.output
    data = json.loads((tmp_path / "results/depth.json").read_text())
    for shape in nesting.SHAPES:
        assert [(p["depth"], p["outcome"]) for p in data["series"][shape][OURS]] == [
            (d, "passed") for d in depth.DEPTHS
        ]
        assert set(data["ratios"][shape][OURS]) == {"cold", "warm", "whole_cold", "whole_warm"}


def test_depth_is_plotted(tmp_path):
    report = depth.run(Setup(["llguidance"], "bytes", Limits(30, 4, 1)), depths=(1, 64), rounds=2)
    assert [point["rounds"] for point in report.data["series"]["recursive"]["llguidance"]] == [2, 2]
    depth.plot(report, tmp_path / "depth.png")
    assert (tmp_path / "depth.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(("command", "schemas"), [("masks", ["bounded", "core"]), ("coverage", ["bounded", "core"])])
def test_a_command_reports_each_schema(tmp_path, command, schemas):
    tests = [{"data": 5, "valid": True}, {"data": "5", "valid": False}]
    for name, schema in {"core": {"type": "integer"}, "bounded": {"type": "integer", "minimum": 1}}.items():
        (tmp_path / f"{name}.json").write_text(json.dumps({"schema": schema, "tests": tests}))
    result = bench(command, tmp_path, "--engines", f"{OURS},llguidance", "--vocabulary", "bytes", "--out", tmp_path)
    assert result.exit_code == 0, result.output
    assert (tmp_path / f"{command}.md").read_text() in result.output
    data = json.loads((tmp_path / f"{command}.json").read_text())
    for engine in (OURS, "llguidance"):
        assert {name: of["outcome"] for name, of in data["schemas"][engine].items()} == dict.fromkeys(schemas, "passed")


def test_missing_data_gets_one_clear_line(tmp_path):
    result = bench("masks", tmp_path / "absent", "--vocabulary", "bytes", "--out", tmp_path)
    assert result.exit_code == 1
    assert result.output.startswith("Error: cannot read")
