import pytest
from jsonschema import Draft202012Validator

from maskwright_bench import hard_cases, steps, stress
from maskwright_bench.corpus import Case, Instance
from maskwright_bench.engines import ENGINES, OURS
from maskwright_bench.errors import BenchmarkError
from maskwright_bench.runner import Setup
from maskwright_bench.vocabularies import load_tokenizer
from maskwright_bench.worker import Limits

LIMITS = Limits(60, 4, 1)


@pytest.mark.parametrize("kind", hard_cases.KINDS)
@pytest.mark.parametrize("size", [1, 10, 100])
def test_a_hard_case_is_labelled_as_a_validator_would(kind, size):
    schema, valid, invalid = hard_cases.KINDS[kind][0](size)
    assert [Draft202012Validator(schema).is_valid(document) for document in (valid, invalid)] == [True, False]


def test_the_long_document_is_as_long_as_it_says():
    assert 10_000 <= len(load_tokenizer("llama4").encode(Instance.of(hard_cases.records(10_000)[1]).text)) < 11_000


def test_each_hard_case_is_timed_at_two_sizes():
    report = stress.run(Setup([OURS], "bytes", LIMITS), scale=0.01)
    assert report.data["sizes"]["enum"] == "10 and 100 values"
    for kind in hard_cases.KINDS:
        found = report.data["kinds"][kind][OURS]
        assert found["growth"]["mask_mean_us"] == found["full"]["mask_mean_us"] / found["tenth"]["mask_mean_us"]


def cases():
    made = [hard_cases.records(80), hard_cases.unique_items(3), hard_cases.optional_keys(8)]
    return [Case(str(number), schema, (Instance.of(valid),)) for number, (schema, valid, _) in enumerate(made)]


def test_a_step_is_timed_on_the_schemas_that_every_engine_passes():
    report = steps.run(cases(), Setup([OURS, "llguidance"], "bytes", LIMITS), schemas=3, sequences=5, steps=20)
    assert report.data["schemas"] == 2
    assert [of["mask_us"] > 0 for of in report.data["figures"].values()] == [True, True]


@pytest.mark.parametrize("name", [OURS, "llguidance", "xgrammar"])
def test_a_batch_goes_round_its_documents_and_a_wrong_mask_is_noticed(name):
    step = steps._stepper(ENGINES[name](load_tokenizer("bytes")), cases()[::2], 4)
    for _ in range(300):
        step()
    batch, sequences, rows, _ = step.args
    with pytest.raises(BenchmarkError, match="forbade a token"):
        steps._step(batch, sequences, rows, lambda: rows.fill(0))


def test_an_engine_without_a_batch_call_is_named():
    with pytest.raises(BenchmarkError, match="glrmask has no call"):
        steps.run(cases(), Setup(["glrmask"], "bytes", LIMITS), schemas=1, sequences=1, steps=1)
