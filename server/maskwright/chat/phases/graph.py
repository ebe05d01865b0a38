"""The shape of a reply, as a graph whose edges are symbols."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from maskwright.chat.formats import BARE, CallFormat, ThoughtFormat, escape
from maskwright.chat.phases.alphabet import Alphabet, is_byte, symbols_of
from maskwright.chat.tools import Toolset
from maskwright_grammars import Grammar

Part = Literal["thought", "aside", "content", "name", "arguments"]


@dataclass(eq=False, slots=True)
class Node:
    """One of three kinds: fixed text has only `edges`, free text has `otherwise`, and a document has `grammar`."""

    edges: dict[str, Node] = field(default_factory=dict)
    final: bool = False
    part: Part | None = None  # What the text written here belongs to.

    otherwise: Node | None = None  # Where a byte with no edge is read again.
    held: str = ""  # The start of a marker, which is plain text unless the rest follows.
    marker: str = ""  # The marker that can end this free text.
    cutoff: Node | None = None  # Where to go once a thought has spent its budget, or an aside its one token.

    grammar: Grammar | None = None
    after: Node | None = None  # Set for a tool's arguments, which are entered by the edge of their opening brace.
    tool: str = ""

    # What the first walk to come here works out for the rest.
    mask: NDArray[np.int32] | None = None  # Outside a document, the node alone decides it.
    # For an `after`: the tokens that lead in from the arguments, by the one-byte tokens of their part before it.
    entrances: dict[tuple[int, ...], list[int]] | None = None

    @property
    def is_fixed(self) -> bool:
        return self.otherwise is None and self.grammar is None

    def link(self, symbols: str, target: Node | None = None) -> Node:
        """Add a path of fixed text, and return its end."""
        node = self
        for count, symbol in enumerate(symbols, 1):
            if symbol not in node.edges:
                node.edges[symbol] = target if target and count == len(symbols) else Node()
            node = node.edges[symbol]
        return node


@dataclass(frozen=True, slots=True)
class GraphBuilder:
    alphabet: Alphabet
    calls: CallFormat

    def starts(self, answer: Grammar | None, toolset: Toolset | None, thoughts: ThoughtFormat | None) -> list[Node]:
        """A start for each way to reply. A call and a document may begin alike, so they are walked side by side."""
        if toolset is None:
            starts = [Node(part="content", grammar=answer) if answer else _free("content")]
        elif toolset.required:
            starts = [self._only_calls(toolset)]
        elif answer:
            document = Node(part="content", grammar=answer)
            starts = [self._only_calls(toolset), _aside(document), document]
        else:
            starts = [self._text_or_calls(toolset)]
        return [self._thought(thoughts, start) for start in starts] if thoughts else starts

    def _only_calls(self, toolset: Toolset) -> Node:
        if self.calls is BARE:
            return self._after_marker(toolset)
        start, marker = Node(), self.alphabet.spell(self.calls.marker)
        self._allow_lead(start, start.link(marker, self._after_marker(toolset)))
        return start

    def _text_or_calls(self, toolset: Toolset) -> Node:
        start, call = _free("content"), self._after_marker(toolset)
        _watch(
            start, self.alphabet.spell(self.calls.marker), call, start if self.calls.after_text else _free("content")
        )
        self._allow_lead(start, call)
        return start

    def _allow_lead(self, start: Node, call: Node) -> None:
        lead = self.alphabet.spell(self.calls.lead)
        if len(lead) == 1 and not is_byte(lead):
            start.link(lead + self.alphabet.spell(self.calls.marker), call)

    def _after_marker(self, toolset: Toolset) -> Node:
        spell, calls = self.alphabet.spell, self.calls
        start, after = Node(), Node()
        names = start.link(spell(calls.before_name))
        for tool in toolset.tools:
            arguments = Node(part="arguments", grammar=tool.grammar, after=after, tool=tool.name)
            name = "" if calls is BARE else symbols_of(escape(tool.name).encode())
            names.link(name + spell(calls.before_arguments) + "{", arguments)
        called = after.link(spell(calls.after_arguments))
        called.link(spell(calls.end)).final = True
        if toolset.parallel and calls.between is not None:
            called.link(spell(calls.between), names)
            if calls.between.startswith("\n"):  # A mere line break must not commit the model to another call.
                called.link("\n").final = True
        return start

    def _thought(self, thoughts: ThoughtFormat, rest: Node) -> Node:
        closing, spacing = self.alphabet.spell(thoughts.closing), thoughts.spacing
        closed = Node() if spacing else rest
        closed.link(spacing * 2, rest)
        start, forced = _free("thought"), Node()
        _watch(start, closing, closed, start)
        forced.link(spacing + closing, closed)
        for length in range(len(closing)):  # A marker that the model has begun is finished, and not begun again.
            start.link(closing[:length]).cutoff = forced.link(spacing + closing[:length]) if length else forced
        return start


def _free(part: Part) -> Node:
    node = Node(final=part == "content", part=part)
    node.otherwise = node
    return node


def _aside(document: Node) -> Node:
    """One token of prose, which is dropped, and then the document.

    A model that begins in prose has chosen not to call. With its prose masked out, a call would often be likelier
    than the document's first token, at every turn.
    """
    aside = _free("aside")
    aside.cutoff = Node()
    aside.cutoff.link("\n", document)
    return aside


def _watch(text: Node, marker: str, target: Node, otherwise: Node) -> None:
    """Make `marker` lead out of free text."""
    text.marker, text.otherwise = marker, otherwise
    node = text
    for count, symbol in enumerate(marker[:-1], 1):
        node = node.link(symbol, Node({}, text.final, text.part, otherwise, marker[:count], marker))
    node.link(marker[-1], target)
