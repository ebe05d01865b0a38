"""An engine that takes messages: the one path that HTTP, files and the Python API share."""

from __future__ import annotations

import asyncio
import secrets
from collections.abc import Sequence
from dataclasses import replace

from maskwright import telemetry
from maskwright.chat.phases import Alphabet, GraphBuilder, PhaseGrammar
from maskwright.chat.request import REASONING_BUDGETS, ChatRequest
from maskwright.chat.shortest import TokenFloor
from maskwright.chat.template import ChatTemplate, require_unicode
from maskwright.chat.turn import Turn
from maskwright.engine.interface import Engine, Request
from maskwright.failures import Failure

DEFAULT_MAX_TOKENS = 4096
_SEED_BITS = 48  # Any JSON reader keeps this many exactly.


class ChatModel:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._template = ChatTemplate(engine.tokenizer)
        self._alphabet = Alphabet(engine.tokenizer, engine.vocabulary)
        self._floor = TokenFloor(self._alphabet)

    async def prepare(self, chat: ChatRequest) -> Turn:
        """Build the prompt and the grammar. Whatever can be known to fail before decoding fails here."""
        if chat.sampling.seed is None:
            chat = replace(chat, sampling=replace(chat.sampling, seed=secrets.randbits(_SEED_BITS)))
        return Turn(self.engine, chat, await asyncio.to_thread(self._translate, chat), self._translate)

    def _translate(self, chat: ChatRequest) -> Request:
        topic = _note_topic(chat)
        with telemetry.stage("prompt"):
            self._require_known(list(chat.sampling.logit_bias), "logit_bias")
            budget = self._reasoning_budget(chat)
            prompt = self._prompt(chat, thinking=budget > 0)
            wanted = chat.max_tokens or DEFAULT_MAX_TOKENS + budget
            max_tokens = min(wanted, self.engine.context_length - len(prompt))
            grammar = chat.constraint.grammar if chat.constraint else None
            graph = GraphBuilder(self._alphabet, self._template.call_format(chat.toolset))
            starts = graph.starts(grammar, chat.toolset, self._template.thoughts if budget else None)
            phases = PhaseGrammar(self._alphabet, starts, min(budget, max(max_tokens // 2, 1)))
            if (needed := self._floor.of(chat, topic, phases, max_tokens)) > max_tokens:
                if max_tokens < wanted:
                    raise self._overlong(f"{len(prompt):,} tokens", chat)
                message = f"The token limit is {max_tokens:,}, and the shortest valid reply takes at least {needed:,}."
                raise Failure("token_limit_too_low", message, param="max_tokens")
        if chat.toolset or budget:
            grammar = phases
        return Request(prompt, max_tokens, grammar, chat.sampling, chat.tenant, topic, chat.logprobs, chat.on_length)

    def _reasoning_budget(self, chat: ChatRequest) -> int:
        if self._template.thoughts is None or chat.prompt is not None:
            return 0
        if chat.reasoning_budget is None:
            return REASONING_BUDGETS["medium" if self._template.always_thinks else "none"]
        return chat.reasoning_budget

    def _prompt(self, chat: ChatRequest, thinking: bool) -> Sequence[int]:
        characters = len(_instruction(chat)) + len(chat.prompt or "") + sum(message.length for message in chat.messages)
        characters += sum(len(tool.description) for tool in chat.toolset.tools) if chat.toolset else 0
        # Tokenising megabytes takes seconds, so what cannot possibly fit is refused on its length alone.
        if max(characters // self._alphabet.longest, len(chat.messages)) >= self.engine.context_length:
            raise self._overlong(f"{characters:,} characters", chat)
        prompt: Sequence[int]
        if chat.prompt is None:
            prompt = self._template.encode(chat.messages, _instruction(chat), chat.toolset, thinking)
        elif isinstance(chat.prompt, str):
            require_unicode(chat.prompt, "prompt")
            prompt = self.engine.tokenizer.encode(chat.prompt)
        else:
            self._require_known(prompt := chat.prompt, "prompt")
        if not prompt:
            raise Failure("invalid_request", "The prompt is empty.", param="prompt")
        if len(prompt) >= self.engine.context_length:
            raise self._overlong(f"{len(prompt):,} tokens", chat)
        return prompt

    def _require_known(self, tokens: Sequence[int], param: str) -> None:
        size = self.engine.vocabulary.size
        if (unknown := next((token for token in tokens if not 0 <= token < size), None)) is not None:
            message = f"`{param}` holds the token {unknown}, and the model's tokens are 0 to {size - 1}."
            raise Failure("invalid_request", message, param=param)

    def _overlong(self, size: str, chat: ChatRequest) -> Failure:
        instruction = _instruction(chat)
        schema = f" The schema's outline is {len(instruction):,} characters of the prompt." if instruction else ""
        # LangChain knows this error only by the code in its message.
        message = (
            f"context_length_exceeded: the prompt has {size}, which leaves no room for a reply in the model's "
            f"context of {self.engine.context_length:,} tokens.{schema}"
        )
        return Failure("context_length_exceeded", message, param="messages" if chat.prompt is None else "prompt")


def _instruction(chat: ChatRequest) -> str:
    if chat.constraint is None or chat.prompt is not None or (chat.toolset and chat.toolset.required):
        return ""
    text = chat.constraint.instruction
    return f"When you call no tool:\n{text}" if chat.toolset and text else text


def _note_topic(chat: ChatRequest) -> str:
    definition = chat.constraint.definition if chat.constraint else None
    if chat.toolset:
        definition = {"tools": [tool.definition for tool in chat.toolset.tools], "answer": definition}
    return "" if definition is None else telemetry.note_schema(definition)
