"""The embedded runtime's engine."""

from transformers import PreTrainedTokenizerBase

from maskwright.engine.embedded.decoder import Decoder
from maskwright.engine.embedded.sequence import Sequence
from maskwright.engine.runtime import ThreadedEngine


class EmbeddedEngine(ThreadedEngine[Sequence]):
    def __init__(self, decoder: Decoder, tokenizer: PreTrainedTokenizerBase, context_length: int) -> None:
        super().__init__(lambda: (decoder, tokenizer, context_length), Sequence)
