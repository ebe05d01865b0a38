"""models.yaml: the names of models, and how each is loaded."""

from __future__ import annotations

import os
import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, cast, get_args

import yaml
from pydantic import BaseModel, ConfigDict, Field, StrictBool, ValidationError, ValidationInfo, field_validator
from pydantic_core import PydanticCustomError

from maskwright.failures import Failure

FILE_NAME = "models.yaml"
PATH_VARIABLE = "MASKWRIGHT_MODELS"
RUNTIME_VARIABLE = "MASKWRIGHT_RUNTIME"
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)

_Text = Annotated[str, Field(min_length=1)]
_Count = Annotated[int, Field(ge=1, strict=True)]
_VLLM_KEYS = (
    "tensor_parallel",
    "pipeline_parallel",
    "data_parallel",
    "quantization",
    "memory_share",
    "executor",
    "vllm_arguments",
)
_TRUSTED_KEYS = {"trust_remote_code": "allow remote code", "vllm_arguments": "set these, since some name code to run"}
DeviceType = Literal["cuda", "mps", "cpu"]
Runtime = Literal["embedded", "vllm"]


def _default_runtime() -> Runtime:
    name = os.environ.get(RUNTIME_VARIABLE) or "embedded"
    if name not in get_args(Runtime):
        raise Failure("invalid_option", f"{RUNTIME_VARIABLE} must be {' or '.join(get_args(Runtime))}, not {name!r}.")
    return cast(Runtime, name)


class _Entry(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    source: _Text
    revision: _Text | None = None
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    context_length: Annotated[int, Field(ge=2)] | None = None
    runtime: Runtime = Field(default_factory=_default_runtime)
    aliases: tuple[_Text, ...] = ()
    trust_remote_code: StrictBool = False
    tensor_parallel: _Count = 1
    pipeline_parallel: _Count = 1
    data_parallel: _Count = 1
    quantization: _Text | None = None
    memory_share: Annotated[float, Field(gt=0, le=1, strict=True)] | None = None
    executor: Literal["auto", "processes", "ray"] = "auto"
    vllm_arguments: dict[_Text, Any] = {}

    @field_validator(*_VLLM_KEYS)
    @classmethod
    def _needs_vllm(cls, value: object, info: ValidationInfo) -> object:
        if info.data.get("runtime") == "embedded" and value != cls.model_fields[str(info.field_name)].default:
            raise PydanticCustomError("wrong_runtime", "applies only with `runtime: vllm`")
        return value


class ModelSpec(_Entry):
    """One model. `source` is a hub id or a folder."""

    name: str

    def __hash__(self) -> int:
        return hash((self.name, self.source))


class _File(BaseModel):
    model_config = ConfigDict(extra="forbid")

    defaults: dict[DeviceType, _Text] = {}
    models: dict[_Text, _Entry] = {}


@dataclass(frozen=True, slots=True)
class Catalogue:
    models: Mapping[str, ModelSpec]  # By name and by alias.
    defaults: Mapping[DeviceType, str]

    @classmethod
    def load(cls, path: Path | None = None) -> Catalogue:
        """The shipped catalogue, under the user's own: `path`, else $MASKWRIGHT_MODELS, else ./models.yaml."""
        shipped = cls({}, {})._under(_shipped_path())
        if named := path or os.environ.get(PATH_VARIABLE):
            return shipped._under(Path(named).expanduser())
        if Path(FILE_NAME).is_file():
            return shipped._under_found(Path(FILE_NAME).absolute())
        return shipped

    def resolve(self, name: str | None, *, device: str | None = None) -> ModelSpec:
        """The model for a name, an alias, a folder or a hub id. None asks for the default on `device`, or the best."""
        if name is None:
            from maskwright.engine.devices import choose_device

            name = dict[str, str](self.defaults.items())[choose_device(device).type]
        if name in self.models:
            return self.models[name]
        if folder := _folder(name, Path()):
            return ModelSpec(name=name, source=folder)
        if _HUB_ID.fullmatch(name):
            return ModelSpec(name=name, source=name)
        raise Failure(
            "model_not_found",
            f"{name!r} is not a known model, a folder or a hub id (owner/name). "
            f"The known models are {', '.join(sorted(self.models))}.",
        )

    def _under(self, path: Path) -> Catalogue:
        file = _read(path)
        own: dict[str, ModelSpec] = {}
        for name, entry in file.models.items():
            source = _folder(entry.source, path.parent) or entry.source
            spec = ModelSpec.model_validate(entry.model_dump() | {"name": name, "source": source})
            for key in (name, *spec.aliases):
                if key in own:
                    raise _invalid(path, f"{key!r} is used twice, by {own[key].name!r} and by {name!r}")
                own[key] = spec
        inherited = {
            key: spec.model_copy(update={"aliases": tuple(alias for alias in spec.aliases if alias not in own)})
            for key, spec in self.models.items()
            if spec.name not in own
        }
        models = inherited | own
        for device, name in file.defaults.items():
            if name not in models:
                raise _invalid(path, f"defaults.{device}: {name!r} is not one of {', '.join(sorted(models))}")
        return Catalogue(models, {**self.defaults, **file.defaults})

    def _under_found(self, path: Path) -> Catalogue:
        """Nobody chose this file: it may belong to another tool, or have come with a stranger's repository."""
        try:
            catalogue = self._under(path)
        except Failure as failure:
            raise Failure(
                "invalid_catalogue",
                f"{failure.message} It was read because it is in the working directory. If it belongs to another "
                f"tool, run from elsewhere or set {PATH_VARIABLE} to a catalogue, which may be an empty file.",
            ) from failure
        for spec in catalogue.models.values():
            for key, power in _TRUSTED_KEYS.items():
                if getattr(spec, key):
                    raise _invalid(
                        path,
                        f"models.{spec.name}.{key}: a file that is only found in the working directory "
                        f"cannot {power}. If you trust it, set {PATH_VARIABLE} to its path",
                    )
        return catalogue


class _UniqueKeyLoader(yaml.SafeLoader):
    """PyYAML would keep the last of two equal keys and say nothing."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"{key.value!r} is given twice", problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def _read(path: Path) -> _File:
    try:
        with path.open("rb") as stream:
            content = yaml.load(stream, _UniqueKeyLoader)
    except OSError as error:
        raise _invalid(path, f"cannot be read: {error.strerror}") from error
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise _invalid(path, f"is not valid YAML: {' '.join(str(error).split())}") from error
    try:
        return _File.model_validate({} if content is None else content)
    except ValidationError as error:
        problems = [_describe(problem["type"], problem["loc"], problem["msg"]) for problem in error.errors()]
        raise _invalid(path, "; ".join(problems)) from error


def _describe(kind: str, location: tuple[int | str, ...], message: str) -> str:
    keys = ", ".join((_Entry if len(location) > 1 else _File).model_fields)
    plainer = {
        "extra_forbidden": f"unknown key (the keys are {keys})",
        "model_type": f"should be a mapping (the keys are {keys})",
        "dict_type": "should be a mapping",
        "tuple_type": "should be a list",
        "string_type": "should be text (put a number or a date in quotes)",
    }
    return f"{'.'.join(map(str, location)) or 'the top level'}: {plainer.get(kind, message)}"


def _invalid(path: Path, problem: str) -> Failure:
    return Failure("invalid_catalogue", f"{path}: {problem}.")


def _folder(source: str, base: Path) -> str | None:
    # Unlike Path's methods, these do not raise on an overlong name or an unknown user.
    folder = base / os.path.expanduser(source)  # noqa: PTH111
    return str(folder.resolve()) if source and os.path.isdir(folder) else None  # noqa: PTH112


def _shipped_path() -> Path:
    package = Path(__file__).parents[1]
    in_wheel = package / FILE_NAME
    return in_wheel if in_wheel.exists() else package.parents[1] / FILE_NAME
