import pytest

from maskwright_bench.errors import BenchmarkError
from maskwright_bench.vocabularies import load_tokenizer


@pytest.mark.parametrize(
    "name", ["llama3", "llama4", "llama4-tenth", "tekken", "bytes", "HuggingFaceTB/SmolLM2-135M-Instruct"]
)
def test_tokens_spell_the_text_and_none_is_special(name):
    tokenizer = load_tokenizer(name)
    text = '{"naïve 🦜": " <|end_of_text|> </s> <|im_end|>", "n": [1.5]}'
    assert b"".join(tokenizer.tokens[token] for token in tokenizer.encode(text)) == text.encode()
    assert tokenizer.tokens[tokenizer.eos_id] is None


def test_a_folder_without_a_tokenizer_is_named(tmp_path):
    with pytest.raises(BenchmarkError, match="is not llama3, llama4, tekken, bytes or a Hugging Face tokenizer"):
        load_tokenizer(str(tmp_path))
