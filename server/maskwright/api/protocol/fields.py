"""The fields that the routes share."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from maskwright.api.protocol.unsupported import invalid, unsupported
from maskwright.chat import Tool, Toolset
from maskwright_grammars import Vocabulary

MAX_TOOLS = 512
MAX_TOP_LOGPROBS = 20


class Strict(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False)


def _is_schema(definition: object) -> object:
    # The compiler would take anything else for a Python type.
    if not isinstance(definition, dict | bool):
        raise ValueError("a JSON Schema is an object or a boolean")
    return definition


class _Part(Strict):
    type: str
    text: str | None = None
    refusal: str | None = None


def _as_parts(content: object) -> object:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


JsonSchema = Annotated[Any, AfterValidator(_is_schema)]
Content = Annotated[list[_Part], Field(fail_fast=True), BeforeValidator(_as_parts)]
TokenLimit = Annotated[int, Field(ge=1)]
TopLogprobs = Annotated[int, Field(ge=0, le=MAX_TOP_LOGPROBS)]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
ToolMode = Literal["none", "auto", "required"]


def text_of(content: Content, param: str) -> str:
    texts = []
    for index, part in enumerate(content):
        if part.type not in ("text", "input_text", "output_text", "reasoning_text", "refusal"):
            raise unsupported(f"{param}[{index}]", f" It has the type {part.type!r}; only text is read.")
        text = part.refusal if part.type == "refusal" else part.text
        if text is None:
            raise invalid(f"{param}[{index}].text", "Field required")
        texts.append(text)
    return "\n".join(texts)


class Function(Strict):
    """A tool, or a reference to one. Chat completions nest it under `function`, and responses do not."""

    type: str = "function"
    name: Annotated[str, Field(min_length=1, max_length=128, pattern=r"^\P{C}*$")] | None = None
    description: str | None = None
    parameters: dict[str, Any] | None = None
    input_schema: Any = None
    function: Function | None = None

    def resolve(self, param: str) -> tuple[str, Function]:
        if self.type != "function":
            raise unsupported(f"{param}.type", f" It is {self.type!r}; only functions can be called.")
        function = self.function or self
        if function.input_schema is not None:
            raise unsupported(f"{param}.input_schema", " Give the schema as `parameters`.")
        if self.function and self.parameters is not None:
            raise invalid(f"{param}.parameters", "It belongs inside `function`")
        if function.name is None:
            raise invalid(param, "A function needs a name")
        return function.name, function


Tools = Annotated[list[Function], Field(max_length=MAX_TOOLS, fail_fast=True)]


class _Allowed(Strict):
    mode: ToolMode = "auto"
    tools: Tools = []


class _ToolChoice(Function, _Allowed):
    allowed_tools: _Allowed | None = None


def _as_choice(choice: object) -> object:
    return {"type": "mode", "mode": choice} if isinstance(choice, str) else choice


class ToolFields(Strict):
    tools: Tools | None = None
    tool_choice: Annotated[_ToolChoice | None, BeforeValidator(_as_choice)] = None
    parallel_tool_calls: bool | None = None

    def toolset(self, vocabulary: Vocabulary) -> Toolset | None:
        offered = [tool.resolve(f"tools[{index}]") for index, tool in enumerate(self.tools or [])]
        names = Counter(name for name, _ in offered)
        if twice := [name for name, count in names.items() if count > 1]:
            raise invalid("tools", f"The name {twice[0]!r} is used twice")
        mode, chosen, parallel = self._choose(list(names))
        if unknown := [name for name in chosen if name not in names]:
            raise invalid("tool_choice", f"No tool is named {unknown[0]!r}")
        if mode == "required" and not chosen:
            raise invalid("tool_choice", "A call is required, and there are no tools")
        if mode == "none" or not chosen:
            return None
        allowed = set(chosen)
        tools = [
            Tool.compile(name, function.description or "", function.parameters, vocabulary, f"tools[{index}]")
            for index, (name, function) in enumerate(offered)
            if name in allowed
        ]
        return Toolset(tools, mode == "required", parallel and self.parallel_tool_calls is not False)

    def _choose(self, names: Sequence[str]) -> tuple[ToolMode, Sequence[str], bool]:
        """The mode, the tools that may be called, and whether there may be several calls."""
        choice = self.tool_choice
        if choice is None or choice.type == "mode":
            return choice.mode if choice else "auto", names, True
        if choice.type == "allowed_tools":
            allowed = choice.allowed_tools or choice
            return allowed.mode, [tool.resolve("tool_choice")[0] for tool in allowed.tools], True
        return "required", [choice.resolve("tool_choice")[0]], False
