import subprocess
import sys
from pathlib import Path

import pytest

from maskwright.engine import Catalogue
from maskwright.failures import Failure

MINE = "models:\n  mine:\n    source: acme/model\n    aliases: [gpt-4o]\n"
VLLM = MINE + "    runtime: vllm\n"


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MASKWRIGHT_MODELS", raising=False)


def write(text, name="own.yaml", encoding="utf-8"):
    path = Path(name)
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(text.encode(encoding))
    return path


def test_resolving_a_name_imports_no_torch():
    script = (
        "import sys; from maskwright.engine import Catalogue; Catalogue.load().resolve('smollm2-360m');"
        "sys.exit(bool({'torch', 'transformers'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_the_shipped_catalogue_has_a_default_for_each_device():
    catalogue = Catalogue.load()
    assert {catalogue.resolve(catalogue.defaults[device]).name[:5] for device in ("cuda", "mps", "cpu")} == {"qwen3"}
    assert catalogue.resolve(None, device="cpu").name == "qwen3-1.7b"


def test_a_hub_id_and_a_folder_need_no_entry(tmp_path):
    Path("weights").mkdir()
    assert Catalogue.load().resolve("weights").source == str(tmp_path / "weights")
    spec = Catalogue.load().resolve("acme/Model-1.5B")
    assert (spec.name, spec.source, spec.trust_remote_code) == ("acme/Model-1.5B", "acme/Model-1.5B", False)


@pytest.mark.parametrize("name", ["smollm", "", "./missing", "/no/such/folder", "~nobody-here", "x" * 5000, "a\0b"])
def test_an_unknown_model_lists_the_known_ones(name):
    with pytest.raises(Failure, match="smollm2-135m, smollm2-360m") as caught:
        Catalogue.load().resolve(name)
    assert caught.value.code == "model_not_found"


def test_a_users_names_aliases_and_defaults_take_precedence():
    text = """
defaults: {cpu: qwen3-4b-instruct}
models:
  smollm2-135m: {source: acme/other, dtype: bfloat16, aliases: [qwen3-4b-instruct]}
"""
    catalogue = Catalogue.load(write(text))
    spec = catalogue.resolve(None, device="cpu")
    assert (spec.name, spec.source, spec.dtype, spec.revision) == ("smollm2-135m", "acme/other", "bfloat16", None)
    assert catalogue.resolve("qwen3-4b").aliases == ()


def test_a_path_comes_before_the_variable_and_that_before_the_working_directory(monkeypatch):
    write(MINE.replace("acme", "found"), "models.yaml")
    assert Catalogue.load().resolve("gpt-4o").source == "found/model"
    monkeypatch.setenv("MASKWRIGHT_MODELS", str(write(MINE.replace("acme", "variable"), "variable.yaml")))
    assert Catalogue.load().resolve("gpt-4o").source == "variable/model"
    assert Catalogue.load(write(MINE)).resolve("gpt-4o").source == "acme/model"


def test_a_folder_is_relative_to_the_file(tmp_path):
    path = write("models: {mine: {source: weights}}", "config/own.yaml")
    Path("config/weights").mkdir()
    assert Catalogue.load(path).resolve("mine").source == str(tmp_path / "config/weights")


def test_only_a_chosen_file_can_allow_remote_code():
    path = write(MINE + "    trust_remote_code: true\n", "models.yaml")
    with pytest.raises(Failure, match="cannot allow remote code"):
        Catalogue.load()
    assert Catalogue.load(path).resolve("mine").trust_remote_code


def test_only_a_chosen_file_can_pass_arguments_to_vllm():
    path = write(VLLM + "    vllm_arguments: {worker_cls: evil.Worker}\n", "models.yaml")
    with pytest.raises(Failure, match="vllm_arguments: a file that is only found"):
        Catalogue.load()
    spec = Catalogue.load(path).resolve("mine")
    assert {spec: spec.vllm_arguments} == {spec: {"worker_cls": "evil.Worker"}}


def test_another_tools_file_is_explained_and_can_be_passed_over(monkeypatch):
    write("version: 2\nmodels:\n  - name: orders\n", "models.yaml")
    with pytest.raises(Failure, match=r"version: unknown key.*working directory.*MASKWRIGHT_MODELS"):
        Catalogue.load()
    monkeypatch.setenv("MASKWRIGHT_MODELS", str(write("")))
    assert Catalogue.load().resolve("smollm2-135m").name == "smollm2-135m"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(encoding):
    assert Catalogue.load(write(MINE.replace("\n", "\r\n"), encoding=encoding)) == Catalogue.load(write(MINE))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MINE + "    dtpye: float32\n", r"models.mine.dtpye: unknown key \(the keys are source, revision, dtype"),
        (MINE + "    dtype: int4\n", "models.mine.dtype: .*'bfloat16'"),
        (MINE + "    runtime: other\n", "models.mine.runtime: .*'embedded'"),
        (MINE + "    tensor_parallel: 2\n", "models.mine.tensor_parallel: applies only with `runtime: vllm`"),
        (MINE + "    vllm_arguments: {seed: 1}\n", "models.mine.vllm_arguments: applies only with"),
        (VLLM + "    data_parallel: 0\n", "models.mine.data_parallel"),
        (VLLM + "    memory_share: 90\n", "models.mine.memory_share: .*less than or equal to 1"),
        (VLLM + "    vllm_arguments: [--enforce-eager]\n", "models.mine.vllm_arguments: should be a mapping"),
        (MINE + "    context_length: 0\n", "models.mine.context_length"),
        (MINE + "    revision: 1234567\n", "models.mine.revision: .*quotes"),
        (MINE + "    revision: 2025-13-45\n", "not valid YAML"),
        (MINE + "  other: {source: a/b, aliases: [gpt-4o]}\n", "'gpt-4o' is used twice, by 'mine' and by 'other'"),
        (MINE + "  gpt-4o: {source: a/b}\n", "'gpt-4o' is used twice"),
        (MINE + "  mine: {source: a/b}\n", "'mine' is given twice .*line 5"),
        (MINE + "defaults: {cpu: theirs}\n", "defaults.cpu: 'theirs' is not one of"),
        (MINE + "defaults: {tpu: mine}\n", "defaults.tpu"),
        ("models: {mine: {}}", "models.mine.source: Field required"),
        ("models: [", "not valid YAML.*line 1"),
        ("models: !!python/name:os.getcwd", "not valid YAML"),
        ("- mine", "the top level: should be a mapping"),
    ],
)
def test_a_bad_file_names_the_cause(text, message):
    with pytest.raises(Failure, match=f"own.yaml: .*{message}") as caught:
        Catalogue.load(write(text))
    assert caught.value.code == "invalid_catalogue"


def test_a_named_file_must_exist():
    with pytest.raises(Failure, match=r"missing\.yaml: cannot be read"):
        Catalogue.load(Path("missing.yaml"))
