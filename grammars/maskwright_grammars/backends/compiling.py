"""Compiles a constraint with a peer, and keeps the recent grammars for as long as their vocabulary lives."""

import pickle
from importlib import import_module
from threading import Lock
from weakref import WeakKeyDictionary

import numpy as np
from cachetools import LRUCache

from maskwright_grammars.backends.isolation import compile_apart
from maskwright_grammars.backends.matcher import PeerGrammar
from maskwright_grammars.backends.peer import Peer, Source
from maskwright_grammars.backends.wording import shortened
from maskwright_grammars.errors import Refusal, SchemaError
from maskwright_grammars.token_kinds import TokenKinds
from maskwright_grammars.vocabulary import Vocabulary

CACHE_BYTES = 512 << 20  # for one peer and one vocabulary


class _Compiler:
    def __init__(self, backend: str, vocabulary: Vocabulary) -> None:
        try:
            adapter = import_module(f"maskwright_grammars.backends.{backend}").Adapter
        except ImportError as error:
            raise Refusal(f"it cannot be imported ({error}); run pip install 'maskwright[{backend}]'") from error
        self._backend = backend
        self._peer: Peer = adapter(vocabulary.tokens, vocabulary.eos_ids)
        self._vocabulary = pickle.dumps((vocabulary.tokens, vocabulary.eos_ids))
        self._kinds = TokenKinds(vocabulary)
        self._grammars: LRUCache[Source, tuple[PeerGrammar, int]] = LRUCache(CACHE_BYTES, lambda entry: entry[1])
        self._lock = Lock()

    def grammar(self, source: Source) -> PeerGrammar:
        with self._lock:
            if entry := self._grammars.get(source):
                return entry[0]
        native, size = self._peer.load(compile_apart(self._backend, self._vocabulary, source))
        grammar = PeerGrammar(self._peer, native, self._kinds)
        first = np.empty_like(self._kinds.ends)
        grammar.matcher().fill_mask(first)
        if not first.any():
            raise Refusal("no text fits it")
        size += source.text.__sizeof__() + 512
        if size <= CACHE_BYTES:
            with self._lock:
                self._grammars[source] = grammar, size
        return grammar


_compilers: WeakKeyDictionary[Vocabulary, dict[str, _Compiler]] = WeakKeyDictionary()


def peer_grammar(backend: str, source: Source, vocabulary: Vocabulary) -> PeerGrammar:
    compilers = _compilers.setdefault(vocabulary, {})
    try:
        compiler = compilers.get(backend) or compilers.setdefault(backend, _Compiler(backend, vocabulary))
        return compiler.grammar(source)
    except (Refusal, RuntimeError, ValueError) as error:
        cause = shortened(" ".join(str(error).split()))
        kind = {"ebnf": "grammar", "choice": "choices"}.get(source.kind, source.kind)
        raise SchemaError(f"the {backend} back end cannot compile the {kind}: {cause}") from error


def forget_peer_grammars() -> None:
    _compilers.clear()
