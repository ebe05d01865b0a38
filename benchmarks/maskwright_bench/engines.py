"""Every engine's settings, in one place for audit.

All get one thread, the separators ", " and ": " where they can fix them, and objects as open as the schema leaves
them. None reuses a compiled grammar. Each keeps what it shares between different schemas: Maskwright its scans of
lexemes, llguidance its slices, XGrammar its masks by rule, GLRMask what it holds on the vocabulary. A peer
that offers both a setting for fast masks and one for fast compiling runs once in each.
"""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from maskwright_bench.corpus import Schema
from maskwright_bench.vocabularies import Tokenizer

OURS = "maskwright"
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "RAYON_NUM_THREADS", "GLRMASK_COMPILE_THREADS"), "1")


@dataclass(frozen=True, slots=True)
class Calls:
    """A fresh matcher, as the engine's own bound methods, so that no adapter's code runs under the clock."""

    fill: Callable[..., object]  # fill(*engine.fill_args) writes engine.row
    accept: Callable[..., object]  # accept(token, *engine.accept_args) returns False for a token that is not allowed
    accept_end: Callable[[], bool]


@dataclass(frozen=True, slots=True)
class Batch:
    """How an engine runs many documents at once."""

    matcher: Callable[[Any], Any]  # from a grammar
    bind: Callable[[list[Any], NDArray[np.int32]], Callable[[], object]]  # the one call that fills a row for each
    accept: Callable[[Any, int], bool]
    restart: Callable[[Any, int], object]  # a matcher that has accepted so many tokens, keeping what it has learnt


class Engine(ABC):
    module: ClassVar[str]
    package: ClassVar[str]
    settings: ClassVar[str]
    refusals: tuple[type[Exception], ...] = (ValueError,)  # how `compile` declines a schema
    rejections: tuple[type[Exception], ...] = ()  # how `accept` declines a token, if not with False
    accept_args: tuple[object, ...] = ()
    masks_end = True  # whether masks hold the end token

    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer = tokenizer
        self.row = np.zeros(tokenizer.words, np.int32)
        self.fill_args: tuple[object, ...] = (self.row,)
        self.prepare()

    @abstractmethod
    def prepare(self) -> None:
        """Do the work that depends on the vocabulary alone."""

    def cold_source(self, schema: Schema, text: str) -> Any:
        """Off the clock: the form of the schema that `compile` reads fastest, with no grammar cached for it."""
        return text

    @abstractmethod
    def compile(self, source: Any) -> Any: ...

    @abstractmethod
    def start(self, grammar: Any) -> Calls:
        """Begin a document. Earlier matchers of the grammar are not used again."""

    def batch(self) -> Batch:
        raise NotImplementedError


class Maskwright(Engine):
    module, package = "maskwright_grammars", "maskwright"
    settings = "defaults; compiled grammars are dropped before each schema, scans of lexemes stay with the vocabulary"

    def prepare(self) -> None:
        import maskwright_grammars as grammars

        self.grammars = grammars
        self.refusals = (grammars.SchemaError,)
        self.vocabulary = grammars.Vocabulary(self.tokenizer.tokens, [self.tokenizer.eos_id])

    def cold_source(self, schema: Schema, text: str) -> Schema:
        self.grammars.clear_cache()
        return schema

    def compile(self, source: Schema) -> Any:
        return self.grammars.compile_schema(source, self.vocabulary)

    def start(self, grammar: Any) -> Calls:
        matcher = grammar.matcher()
        return Calls(matcher.fill_mask, matcher.accept, lambda: matcher.accept(self.tokenizer.eos_id))

    def batch(self) -> Batch:
        from maskwright_grammars.matcher import ProgramMatcher

        bind = partial(partial, self.grammars.fill_masks)
        return Batch(ProgramMatcher, bind, ProgramMatcher.accept, ProgramMatcher.rollback)


class LLGuidance(Engine):
    module = package = "llguidance"
    settings = "native tokenizer, JSON slices, fixed separators; a schema's instances share one lexer"

    def prepare(self) -> None:
        import llguidance

        tokenizer, slices = self.tokenizer, llguidance.LLTokenizer.json_slices()
        size, eos_id = len(tokenizer.tokens), tokenizer.eos_id
        # llguidance tokenizes forced text while it masks. Both of these keep that call out of Python.
        if tokenizer.split_pattern is None:
            from llguidance.hf import from_tokenizer
            from transformers import AutoTokenizer

            native: Any = AutoTokenizer.from_pretrained(tokenizer.name)
            self.vocabulary = from_tokenizer(native, size, eos_id, slices)
        else:
            self.vocabulary = llguidance.LLTokenizer.from_tiktoken(  # type: ignore[attr-defined]
                encoder={token: i for i, token in enumerate(tokenizer.tokens) if token},
                special_tokens={f"<|{i}|>": i for i, token in enumerate(tokenizer.tokens) if not token},
                pattern=tokenizer.split_pattern,
                eos_token=eos_id,
                n_vocab=size,
                slices=slices,
            )
        self.matcher_type = llguidance.LLMatcher
        self.limits = llguidance.LLParserLimits(verbose_errors=False)
        self.fill_args = (self.row.ctypes.data, self.row.nbytes)

    def compile(self, source: str) -> str:
        grammar = self.matcher_type.grammar_from_json_schema(
            source, overrides={"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
        )
        self.matcher = self._new_matcher(grammar)
        return grammar

    def _new_matcher(self, grammar: str) -> Any:
        matcher = self.matcher_type(self.vocabulary, grammar, log_level=0, limits=self.limits)
        if matcher.is_error():
            raise ValueError(matcher.get_error())
        return matcher

    def start(self, grammar: str) -> Calls:
        # A reset keeps the lexer states built so far, which a copy would not. It fails once a token was refused.
        if not self.matcher.reset():
            self.matcher = self._new_matcher(grammar)
        matcher, eos_id = self.matcher, self.tokenizer.eos_id
        return Calls(
            matcher.unsafe_compute_mask_ptr,
            matcher.consume_token,
            lambda: matcher.is_accepting() and matcher.consume_token(eos_id),
        )

    def batch(self) -> Batch:
        from llguidance import LLExecutor

        fill = LLExecutor(num_threads=1).unsafe_compute_mask_ptr

        def bind(matchers: list[Any], rows: NDArray[np.int32]) -> Callable[[], object]:
            numbered = [(matcher, row) for row, matcher in enumerate(matchers)]
            return partial(fill, numbered, rows.ctypes.data, rows[0].nbytes, len(rows))

        return Batch(self._new_matcher, bind, self.matcher_type.consume_token, lambda matcher, _: matcher.reset())


class XGrammar(Engine):
    module = package = "xgrammar"
    settings = "masks built while compiling, fixed separators, strict mode off; its cache of rules stays"
    refusals = (RuntimeError, ValueError)
    accept_args = (False,)
    dynamic = False

    def prepare(self) -> None:
        import tvm_ffi
        import xgrammar

        tokens = [token or b"" for token in self.tokenizer.tokens]
        info = xgrammar.TokenizerInfo(tokens, stop_token_ids=self.tokenizer.eos_id)
        self.compiler = xgrammar.GrammarCompiler(
            info, max_threads=1, cache_limit_bytes=1 << 29, enable_dynamic_compilation=self.dynamic
        )
        self.matcher_type = xgrammar.GrammarMatcher
        self.fill_args = (tvm_ffi.from_dlpack(self.row), 0, False)  # converted once, not in every call
        self.serial = itertools.count()

    def cold_source(self, schema: Schema, text: str) -> str:
        # Its cache of grammars cannot be cleared apart from its cache of rules. It is keyed by the schema's text,
        # so trailing white space that is never the same twice makes it miss.
        return text + f"{next(self.serial):b}".replace("0", " ").replace("1", "\n")

    def compile(self, source: str) -> Any:
        return self.compiler.compile_json_schema(
            source, any_whitespace=False, separators=(", ", ": "), strict_mode=False
        )

    def start(self, grammar: Any) -> Calls:
        native = self.matcher_type(grammar)._handle  # the Python class only forwards to this
        return Calls(
            native.fill_next_token_bitmask,
            native.accept_token,
            lambda: native.accept_token(self.tokenizer.eos_id, False),
        )

    def batch(self) -> Batch:
        import torch
        from xgrammar import BatchGrammarMatcher

        fill = BatchGrammarMatcher(max_threads=1).batch_fill_next_token_bitmask
        return Batch(
            self.matcher_type,
            lambda matchers, rows: partial(fill, matchers, torch.from_numpy(rows)),
            self.matcher_type.accept_token,
            lambda matcher, _: matcher.reset(),
        )


class XGrammarDynamic(XGrammar):
    settings = "masks built on first use, fixed separators, strict mode off; its cache of rules stays"
    dynamic = True


class Outlines(Engine):
    module, package = "outlines_core", "outlines-core"
    settings = "defaults: an optional space between values (separators cannot be fixed), $ref at most three deep"
    refusals = (ValueError, TypeError)
    rejections = (ValueError,)
    accept_args = (False,)  # do not list the next state's tokens

    def prepare(self) -> None:
        import outlines_core

        ids: dict[bytes, list[int]] = {}
        for i, token in enumerate(self.tokenizer.tokens):
            if token:
                ids.setdefault(token, []).append(i)
        self.outlines = outlines_core
        self.vocabulary = outlines_core.Vocabulary(self.tokenizer.eos_id, ids)
        self.fill_args = (self.row.ctypes.data, self.row.size, self.row.itemsize)

    def compile(self, source: str) -> Any:
        return self.outlines.Index(self.outlines.json_schema.build_regex_from_schema(source), self.vocabulary)

    def start(self, grammar: Any) -> Calls:
        guide = self.outlines.Guide(grammar, max_rollback=0)
        return Calls(guide.write_mask_into, guide.advance, guide.is_finished)


class GLRMask(Engine):
    module = package = "glrmask"
    settings = "precompiled masks (AUTO: a parser DWA unless too large); the end is asked with is_accepting"
    strategy, preparation = "AUTO", "prepare_vocab_for_compile"
    masks_end = False

    def prepare(self) -> None:
        import glrmask

        self.glrmask = glrmask
        self.mask_strategy = getattr(glrmask.MaskStrategy, self.strategy)
        self.vocabulary = glrmask.Vocab.from_id_to_bytes({i: t for i, t in enumerate(self.tokenizer.tokens) if t})
        getattr(glrmask._internal, self.preparation)(self.vocabulary)  # or else the first schemas would pay for it

    def compile(self, source: str) -> Any:
        return self.glrmask.Grammar.from_json_schema(source).compile(self.vocabulary, mask_strategy=self.mask_strategy)

    def start(self, grammar: Any) -> Calls:
        state = grammar.start()
        return Calls(state.fill_mask, state.commit_token, state.is_accepting)


class GLRMaskFastCompile(GLRMask):
    settings = "FAST_COMPILE: masks walk the token trie; the end is asked with is_accepting"
    strategy, preparation = "FAST_COMPILE", "prepare_vocab_for_dynamic_compile"


ENGINES: dict[str, type[Engine]] = {
    OURS: Maskwright,
    "llguidance": LLGuidance,
    "xgrammar": XGrammar,
    "xgrammar-dynamic": XGrammarDynamic,
    "outlines-core": Outlines,
    "glrmask": GLRMask,
    "glrmask-fast-compile": GLRMaskFastCompile,
}
