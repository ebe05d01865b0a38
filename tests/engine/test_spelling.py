"""The canonical token in forced text narrows how a document is spelt, and never which documents there are."""

import json

import numpy as np
import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import PreTrainedTokenizerFast

from maskwright.engine.spelling import Speller
from maskwright_grammars import Vocabulary, compile_choice, compile_schema

CORPUS = ['{"name": "größe", "city": "東京都"} the green greenery', "a  b", '["東北", "😀 ok"]', "1234 12"] * 3
TEXTS = [
    ["green", "greenery", "green tea", " green"],
    ["東京", "東京都", "東北", "杳"],
    ["ok 😀", "ok 😁😁", "🧪🧪 größe", "🧪🧪 grün"],
    ["a <end> b", "a ▁ b", "a  b", "a \x02 e\u0301"],
    ["the green " * 12 + "東京都" * 9 + end for end in ("", "😀")],
]


def byte_level():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    tokenizer.train_from_iterator(CORPUS, trainers.BpeTrainer(vocab_size=290, initial_alphabet=alphabet))
    return tokenizer


def sentencepiece():
    trained = Tokenizer(models.BPE())
    trained.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    trained.train_from_iterator(CORPUS, trainers.BpeTrainer(vocab_size=70))
    model = json.loads(trained.to_str())["model"]
    pieces = [*(f"<0x{byte:02X}>" for byte in range(256)), *model["vocab"]]
    ids, merges = {piece: token for token, piece in enumerate(pieces)}, list(map(tuple, model["merges"]))
    tokenizer = Tokenizer(models.BPE(ids, merges, byte_fallback=True))
    tokenizer.pre_tokenizer = trained.pre_tokenizer
    tokenizer.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()])
    return tokenizer


def reachable(speller, vocabulary, grammar):
    """Every document that some way through the masks ends in. No way may stop short."""
    matcher, documents, seen = grammar.matcher(), set(), set()

    def visit(text, pending):
        if (text, pending) in seen:
            return
        seen.add((text, pending))
        speller.fill_masks([matcher], row := np.empty((1, vocabulary.words), np.int32), [[]], [runs := [pending]])
        allowed = np.flatnonzero(np.unpackbits(row.view(np.uint8), bitorder="little")).tolist()
        assert allowed, text
        for token in allowed:
            if token in vocabulary.eos_ids:
                documents.add(text.decode())
            else:
                assert matcher.accept(token)
                visit(text + vocabulary.tokens[token], runs[1])
                matcher.rollback(1)

    visit(b"", ())
    return documents


@pytest.mark.parametrize("make", [byte_level, sentencepiece])
def test_every_document_can_be_written_and_no_way_is_a_dead_end(make):
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=make(), eos_token="<end>")
    vocabulary = Vocabulary.from_tokenizer(tokenizer)
    speller = Speller(tokenizer, vocabulary)
    assert len(speller.canonical("the green 🧪".encode())) > 4
    for texts in TEXTS:
        assert reachable(speller, vocabulary, compile_choice(texts, vocabulary)) == set(texts)
        assert all(vocabulary.decode(speller.greedy(text.encode())) == text.encode() for text in texts)
    for values in (*TEXTS, [1, 1234]):
        found = reachable(speller, vocabulary, compile_schema({"enum": values}, vocabulary))
        assert set(map(json.loads, found)) == set(values)
