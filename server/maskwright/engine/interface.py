"""What every runtime offers: token ids and a grammar in, token ids out."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, Protocol

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

    from maskwright_grammars import Grammar, Vocabulary

FinishReason = Literal["stop", "length"]
OnLength = Literal["stop", "close"]


@dataclass(frozen=True, slots=True)
class Sampling:
    """How tokens are drawn. Temperature 0 is greedy, `top_k` 0 keeps every token, and no seed means a random one.

    The penalties count the reply's tokens, as OpenAI's do. They and the bias apply before the mask, so they choose
    among the allowed tokens and never allow another.
    """

    temperature: float = 0.0
    top_k: int = 0
    top_p: float = 1.0
    seed: int | None = None
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0
    logit_bias: Mapping[int, float] = field(default_factory=dict)

    @property
    def penalises(self) -> bool:
        return bool(self.presence_penalty or self.frequency_penalty)


@dataclass(frozen=True, slots=True)
class Request:
    prompt: Sequence[int]
    max_tokens: int
    grammar: Grammar | None = None
    sampling: Sampling = Sampling()
    tenant: str = ""  # Cached prefixes and earlier replies are never shared between tenants.
    topic: str = ""  # Such as the schema's hash. Drafts draw on the tenant's earlier replies on the same topic.
    logprobs: int | None = None  # If set, each token comes with its `Logprobs`, with this many in `top`.
    on_length: OnLength = "stop"  # "close" steers the reply to a whole document within the token limit.


@dataclass(frozen=True, slots=True)
class Logprobs:
    """What the model made of one token of the reply, before temperature, penalties and bias."""

    logprob: float  # Among all tokens.
    masked_logprob: float  # Among the tokens that the grammar allowed.
    top: Sequence[tuple[int, float]] = ()  # The likeliest (token, logprob) among all tokens, likeliest first.


@dataclass(frozen=True, slots=True)
class Output:
    """The tokens since the previous output. The end token is left out, and only the last output has a reason."""

    tokens: Sequence[int]
    finish_reason: FinishReason | None = None
    logprobs: Sequence[Logprobs] = ()  # One for each token, if the request asked.
    cached_tokens: int = 0  # How many of the prompt's tokens came from the prefix cache. The same in every output.
    # In the last output: how many of the reply's final tokens, in this output or before, were forced to close the
    # document. If any were, the reason is "length" and the document is whole.
    closing_tokens: int = 0


@dataclass(frozen=True, slots=True)
class Stats:
    """The engine at one moment. From `steps` on, the figures are totals since it started."""

    running: int = 0
    waiting: int = 0
    free_pages: int = 0
    cached_pages: int = 0  # Held by the prefix cache alone, and given up on demand.
    total_pages: int = 0
    steps: int = 0
    sequence_steps: int = 0  # A sequence's turns at sampling, so `tokens / sequence_steps` is tokens a step.
    tokens: int = 0  # Generated, with end tokens.
    drafted_tokens: int = 0
    accepted_tokens: int = 0
    prompt_tokens: int = 0
    cached_tokens: int = 0  # The prompt tokens that came from the prefix cache.
    mask_seconds: float = 0.0


class Engine(Protocol):
    @property
    def tokenizer(self) -> PreTrainedTokenizerBase: ...

    @property
    def vocabulary(self) -> Vocabulary: ...

    @property
    def context_length(self) -> int:
        """The most tokens that one request can hold, prompt and reply together."""

    @property
    def healthy(self) -> bool: ...

    def generate(self, request: Request) -> AsyncGenerator[Output, None]:
        """Decode one request, from any event loop. Closing the generator cancels it; a fault raises a Failure."""

    def stats(self) -> Stats:
        """Cheap, and safe from any thread."""

    def close(self) -> None: ...
