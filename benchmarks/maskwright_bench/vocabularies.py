"""The vocabularies that benchmarks and tests run on, each with its real tokenizer."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from importlib import import_module
from importlib.resources import files
from importlib.util import find_spec

from maskwright_bench.errors import BenchmarkError

TENTH = "-tenth"  # After a Llama vocabulary's name: its commonest tenth.
LLAMAS = ("llama3", "llama4", f"llama3{TENTH}", f"llama4{TENTH}")
PACKAGES = dict.fromkeys(LLAMAS, "llama_models") | {"tekken": "mistral_common"}


@dataclass(frozen=True)
class Tokenizer:
    name: str
    tokens: list[bytes | None]  # by id; None for a special token
    eos_id: int
    encode: Callable[[str], list[int]]  # adds nothing to the text, and reads no special token in it
    split_pattern: str | None  # the pre-tokenizer of a BPE whose ids are its ranks; None for a Hugging Face tokenizer

    @property
    def words(self) -> int:
        """The length of a mask row."""
        return -(-len(self.tokens) // 32)


def is_installed(name: str) -> bool:
    return name not in PACKAGES or find_spec(PACKAGES[name]) is not None


@cache
def load_tokenizer(name: str) -> Tokenizer:
    """Load one of PACKAGES, `bytes` (a token for each byte), or a Hugging Face tokenizer by hub id or folder."""
    if not is_installed(name):
        raise BenchmarkError(f"the {name} vocabulary needs the package {PACKAGES[name].replace('_', '-')}")
    return {"tekken": _tekken, "bytes": _bytes}.get(name, partial(_llama if name in LLAMAS else _hugging_face, name))()


def _llama(name: str) -> Tokenizer:
    from tiktoken import Encoding

    generation = name.removesuffix(TENTH)
    llama = import_module(f"llama_models.{generation}.tokenizer").Tokenizer.get_instance()
    model, specials = llama.model, len(llama.special_tokens)
    ordinary, eos_id, pattern = llama.n_words - specials, llama.eos_id, model._pat_str
    if name != generation:  # The first ranks of a BPE are a BPE.
        ordinary = eos_id = ordinary // 10
        specials //= 10
        ranks = {model.decode_single_token_bytes(rank): rank for rank in range(ordinary)}
        model = Encoding(name, pat_str=pattern, mergeable_ranks=ranks, special_tokens={})
    tokens = model.decode_tokens_bytes(range(ordinary)) + [None] * specials
    return Tokenizer(name, tokens, eos_id, model.encode_ordinary, pattern)


def _tekken() -> Tokenizer:
    from mistral_common.tokens.tokenizers.tekken import Tekkenizer

    file = files("mistral_common") / "data" / "tekken_240911.json"
    tekken = Tekkenizer.from_file(str(file))
    tokens = [None if i < tekken.num_special_tokens else tekken.id_to_byte_piece(i) for i in range(tekken.n_words)]
    pattern = json.loads(file.read_bytes())["config"]["pattern"]
    return Tokenizer("tekken", tokens, tekken.eos_id, partial(tekken.encode, bos=False, eos=False), pattern)


def _bytes() -> Tokenizer:
    tokens = [*(bytes([byte]) for byte in range(256)), None]
    return Tokenizer("bytes", tokens, 256, lambda text: list(text.encode()), r"(?s:.)")


def _hugging_face(name: str) -> Tokenizer:
    from transformers import AutoTokenizer

    from maskwright_grammars import Vocabulary

    try:
        tokenizer = AutoTokenizer.from_pretrained(name)
    except (OSError, ValueError) as error:
        known = "llama3, llama4, tekken, bytes or a Hugging Face tokenizer"
        raise BenchmarkError(f"{name} is not {known}: {error}") from error
    vocabulary = Vocabulary.from_tokenizer(tokenizer)
    encode = partial(tokenizer.encode, add_special_tokens=False, split_special_tokens=True)
    # SentencePiece puts a space before a text. A control character, which merges with nothing, takes that space.
    lead = len(encode("\x02"))
    tokens = [token or None for token in vocabulary.tokens]
    return Tokenizer(name, tokens, vocabulary.eos_ids[0], lambda text: encode("\x02" + text)[lead:], None)
