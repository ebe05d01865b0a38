"""The manual, read as code blocks, commands and links."""

import re
import shlex
from dataclasses import dataclass
from itertools import dropwhile, pairwise, takewhile
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PATHS = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]

_ASSIGNMENT = re.compile(r"[A-Z_]+=")
_OPERATORS = {"|", ">", ">>", "2>", "<", "&", "&&", ";"}


@dataclass(frozen=True)
class Command:
    arguments: list[str]  # After `maskwright`.
    stands_alone: bool  # No prompt, variable or shell operator comes with it.


@dataclass(frozen=True)
class Block:
    place: str
    language: str
    text: str
    is_runnable: bool

    @property
    def commands(self):
        found = []
        for line in self.text.replace("\\\n", " ").splitlines():
            if re.match(r"\s*(\$ )?([A-Z_]+=\S+ )*maskwright ", line):
                words = shlex.split(line, comments=True)
                _, *rest = dropwhile(lambda word: word == "$" or _ASSIGNMENT.match(word), words)
                arguments = list(takewhile(lambda word: word not in _OPERATORS, rest))
                found.append(Command(arguments, words == ["maskwright", *arguments]))
        return found


class Page:
    def __init__(self, path):
        self.path = path
        self._tokens = MarkdownIt().enable("table").parse(path.read_text(encoding="utf-8"))
        self._inline = [child for token in self._tokens for child in token.children or ()]

    def __str__(self):
        return str(self.path.relative_to(ROOT))

    @property
    def blocks(self):
        return [
            Block(f"{self}:{token.map[0] + 1}", token.info.partition(" ")[0], token.content, "no-run" not in token.info)
            for token in self._tokens
            if token.type == "fence"
        ]

    @property
    def mentions(self):
        """The words after `maskwright` of each command that the prose names."""
        spans = [token.content.split() for token in self._inline if token.type == "code_inline"]
        return [words[1:] for words in spans if words[:1] == ["maskwright"]]

    @property
    def links(self):
        targets = [token.attrGet("href") or token.attrGet("src") for token in self._inline]
        return [target for target in targets if target and not re.match(r"\w+:", target)]

    @property
    def anchors(self):
        """As GitHub makes them."""
        titles = [title.content for token, title in pairwise(self._tokens) if token.type == "heading_open"]
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


PAGES = [Page(path) for path in PATHS]
