"""The README and every page under docs/ do what they say.

A page's blocks run in order, in one namespace, in a folder that holds a copy of examples/. A comment that is a Python
literal, after a bare expression, must equal its value. SmolLM2-135M stands in for the 360M model, and the page's own
`maskwright serve` for port 8000.

Every `maskwright` line is parsed. It also runs if it is `check`, or names a SmolLM2 model and is no benchmark.
To have a block only parsed, open it with ```python no-run or ```sh no-run.
"""

import ast
import asyncio
import re
import shutil
import sys
from contextlib import ExitStack, suppress
from inspect import iscoroutine
from urllib.parse import unquote

import pytest
import typer
import yaml
from typer.testing import CliRunner

from maskwright.api.running import in_background
from maskwright.cli import app
from maskwright.engine import Catalogue
from tests.docs.pages import PAGES, ROOT, Page

ADDRESS = "127.0.0.1:8000"
BLOCKS = [block for page in PAGES for block in page.blocks]
each_page = pytest.mark.parametrize("page", PAGES, ids=str)


def each_block(is_wanted):
    return pytest.mark.parametrize("block", list(filter(is_wanted, BLOCKS)), ids=lambda block: block.place)


def subcommand(arguments):
    command = typer.main.get_command(app)
    while arguments and hasattr(command, "commands") and not arguments[0].startswith("-"):
        command, arguments = command.commands[arguments[0]], arguments[1:]
    return command, arguments


def runs_here(command):
    name, *rest = command.arguments
    has_small_model = name != "bench" and any(word.startswith("smollm2") for word in rest)
    return command.stands_alone and (name == "check" or has_small_model)


def is_run(block):
    return block.is_runnable and (block.language == "python" or any(map(runs_here, block.commands)))


class Session:
    """What a reader has after following a page so far."""

    def __init__(self, stack):
        self._stack = stack
        self._namespace = {"__name__": "__main__"}
        self._address = None

    def serve(self, application, *_):
        self._address = f"127.0.0.1:{self._stack.enter_context(in_background(application))}"

    def command(self, arguments):
        free_port = ["--host", "127.0.0.1", "--port", "0"] if arguments[0] == "serve" else []
        result = CliRunner().invoke(app, [*map(self._adapted, arguments), *free_port], catch_exceptions=False)
        assert result.exit_code == 0, result.stderr

    def python(self, block):
        text = self._adapted(block.text)
        for statement in ast.parse(text).body:
            if not isinstance(statement, ast.Expr):
                self._evaluate(ast.Module([statement], []), block.place, "exec")
                continue
            value = self._evaluate(ast.Expression(statement.value), block.place, "eval")
            with suppress(SyntaxError, ValueError):  # The comment is prose.
                assert value == ast.literal_eval(text.splitlines()[statement.end_lineno - 1].partition("  # ")[2])

    def _evaluate(self, tree, place, mode):
        value = eval(compile(tree, place, mode, ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), self._namespace)
        return asyncio.run(value) if iscoroutine(value) else value

    def _adapted(self, text):
        for address in re.findall(r"https?://([^/\s\"']+)", text):
            assert address == ADDRESS and self._address, f"the page has started no server at {address}"
        return text.replace(ADDRESS, str(self._address)).replace("smollm2-360m", "smollm2-135m")


@pytest.fixture
def session(one_engine, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    with ExitStack() as stack:
        session = Session(stack)
        monkeypatch.setattr("maskwright.api.running.run", session.serve)
        yield session


@pytest.mark.parametrize("page", [page for page in PAGES if any(map(is_run, page.blocks))], ids=str)
def test_the_examples_run(page, session):
    for block in filter(is_run, page.blocks):
        if block.language == "python":
            session.python(block)
        for command in filter(runs_here, block.commands):
            session.command(command.arguments)


@each_block(lambda block: block.language == "python")
def test_python_parses(block):
    assert ast.parse(block.text).body


@each_block(lambda block: block.commands)
def test_commands_parse(block):
    for written in block.commands:
        # A single capital stands for a number.
        command, arguments = subcommand([re.sub(r"^[A-Z]$", "1", word) for word in written.arguments])
        assert not command.make_context(command.name, [word for word in arguments if word != "--help"]).args


@each_page
def test_commands_in_prose_exist(page):
    for words in page.mentions:
        command, arguments = subcommand(words)
        known = {name for parameter in command.params for name in (*parameter.opts, *parameter.secondary_opts)}
        assert {word for word in arguments if word.startswith("--")} <= {*known, "--help"}


@each_block(lambda block: block.language == "yaml")
def test_yaml_loads(block, tmp_path):
    for content in yaml.safe_load_all(block.text):
        if isinstance(content, dict) and "models" in content:
            (path := tmp_path / "models.yaml").write_text(block.text)
            assert content["models"].keys() <= Catalogue.load(path).models.keys()


@each_page
def test_links_resolve(page):
    for link in page.links:
        name, _, anchor = unquote(link).partition("#")
        target = page.path.parent / name if name else page.path
        assert target.exists(), link
        assert not anchor or target.suffix != ".md" or anchor in Page(target).anchors, link
