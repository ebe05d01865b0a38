"""The process in which a peer compiles. It answers pickled requests until its input is closed."""

import os
import pickle
import signal
import sys
from functools import lru_cache
from importlib import import_module

from maskwright_grammars.backends.peer import Peer


@lru_cache(maxsize=1)
def _peer(backend: str, vocabulary: bytes) -> Peer:
    peer: Peer = import_module(f"maskwright_grammars.backends.{backend}").Adapter(*pickle.loads(vocabulary))
    return peer


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group, and a server drains after it.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a peer prints must stay out of the replies.
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        backend, vocabulary, source = pickle.load(sys.stdin.buffer)
        peer = _peer(backend, vocabulary)
        pickle.dump(None, replies)  # The limits count from here.
        replies.flush()
        reply: bytes | str
        try:
            reply = peer.compile(source)
        except BaseException as error:  # A panic in Rust is no Exception.
            reply = str(error).strip() or type(error).__name__
        pickle.dump(reply, replies)
        replies.flush()


if __name__ == "__main__":
    _serve()
