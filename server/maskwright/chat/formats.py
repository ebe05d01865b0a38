"""How models write tool calls and thoughts, and the general format for a model that has none of its own."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from maskwright.chat.messages import Message
from maskwright.chat.outline import outline, sample
from maskwright.chat.tools import Toolset
from maskwright.compiling import derived


@dataclass(frozen=True, slots=True)
class CallFormat:
    """The text around each name and its arguments. A marker's first character must not recur in it."""

    marker: str  # Once the model has written this, it is making a call.
    before_name: str
    before_arguments: str
    after_arguments: str
    between: str | None  # From one call to the next one's name; None where a turn holds a single call.
    end: str = ""
    lead: str = ""  # A control token that the model may put before the marker.
    after_text: bool = True  # Whether the marker also counts in the middle of a reply.

    def spell(self, name: str, arguments: str) -> str:
        call = f"{self.before_name}{escape(name)}{self.before_arguments}{arguments}{self.after_arguments}"
        return f"{self.marker}{call}{self.end}"

    def writes(self, name: str, rendered: str) -> bool:
        """Whether a rendered chat calls `name` in this format. Some templates put the call's id after the name."""
        start, middle = re.escape(self.marker + self.before_name + name), re.escape(self.before_arguments)
        return re.search(rf"{start}(?:\[CALL_ID\]\w+)?{middle}\{{", rendered) is not None


HERMES = CallFormat("<tool_call>", '\n{"name": "', '", "arguments": ', "}\n</tool_call>", '\n<tool_call>\n{"name": "')
_MISTRAL_LIST = CallFormat("[TOOL_CALLS]", '[{"name": "', '", "arguments": ', "}", ', {"name": "', end="]")
# Where one tool must be called, the general format is its arguments alone, which small models fill in far better.
BARE = CallFormat("", "", "", "", None)
CALL_FORMATS = (
    HERMES,  # Also Qwen 2.5 and 3.
    _MISTRAL_LIST,
    replace(_MISTRAL_LIST, before_name=' [{"name": "'),
    CallFormat("[TOOL_CALLS]", "", "[ARGS]", "", "[TOOL_CALLS]"),
    CallFormat('{"name": "', "", '", "parameters": ', "}", None, lead="<|python_tag|>", after_text=False),  # Llama 3
)


@dataclass(frozen=True, slots=True)
class ThoughtFormat:
    opening: str
    closing: str
    spacing: str  # Follows the opening and precedes the closing; twice, it follows the closing.
    switch: Mapping[str, object]  # The template's variables that turn thinking on.


THOUGHT_FORMATS = (
    ThoughtFormat("<think>", "</think>", "\n", {"enable_thinking": True}),
    ThoughtFormat("[THINK]", "[/THINK]", "", {"reasoning_effort": "high"}),
)


def escape(name: str) -> str:
    return json.dumps(name, ensure_ascii=False)[1:-1]


def general_format(toolset: Toolset | None) -> CallFormat:
    return BARE if toolset and toolset.required and len(toolset.tools) == 1 else HERMES


def describe(toolset: Toolset) -> str:
    """The general format's part of the system message."""
    if general_format(toolset) is BARE:
        return f"{toolset.tools[0].description}\n{derived(outline, toolset.tools[0].parameters)}".lstrip()
    entries = [
        "\n".join(filter(None, [tool.description, HERMES.spell(tool.name, derived(sample, tool.parameters))]))
        for tool in toolset.tools
    ]
    duty = "Reply with a call to a tool" if toolset.required else "When it helps, call a tool"
    return "\n\n".join([f"{duty}, in exactly the form shown for it. The tools are:", *entries])


def as_plain_messages(messages: Sequence[Message], may_answer: bool) -> list[Message]:
    """Calls and their results as the user's text, for a template that knows neither.

    A small model that sees a call as its own last words makes the same call again, for ever.
    """
    turns: list[tuple[Message, list[str]]] = []
    names: dict[str, str] = {}
    joins = False  # Many templates insist that roles alternate.
    for message in messages:
        names |= {call.id: call.name for call in message.calls}
        if message.role == "tool":
            message, joins = (
                Message("user", f"{names.get(message.call_id, 'A tool')} returned:\n{message.content}"),
                True,
            )
        if message.role == "user" and joins and turns and turns[-1][0].role == "user":
            turns[-1][1].append(message.content)
            continue
        if message.content or not message.calls:
            turns.append((Message(message.role, "", reasoning=message.reasoning), [message.content]))
        joins = bool(message.calls)
        if joins and not (turns and turns[-1][0].role == "user"):
            turns.append((Message("user", ""), []))
        turns[-1][1].extend(f"You called {call.name}({call.arguments})." for call in message.calls)
    if may_answer and messages and messages[-1].role == "tool":
        turns[-1][1].append("If that is enough, answer now.")
    return [replace(message, content="\n\n".join(texts)) for message, texts in turns]
