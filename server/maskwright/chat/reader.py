"""An engine's outputs as the pieces of a reply."""

from __future__ import annotations

import codecs
import secrets
from collections.abc import Sequence
from io import StringIO

from maskwright.chat.closed import closed_values
from maskwright.chat.messages import ToolCall
from maskwright.chat.phases import Part, PhaseGrammar, Span
from maskwright.chat.phases.alphabet import bytes_of, symbols_of
from maskwright.chat.reply import Arguments, Attempt, CallStart, Piece, Reply, Scores, Thought
from maskwright.chat.request import ChatRequest
from maskwright.engine.interface import Engine, Logprobs, Output, Request
from maskwright.failures import Failure

_MAX_WAITING_SPACE = 256  # characters; a model can write nothing else up to the token limit


class Reader:
    """Reads one attempt. Text waits while it is half a character, or may yet prove to be a stop string or a marker."""

    def __init__(self, engine: Engine, chat: ChatRequest, request: Request) -> None:
        self._engine = engine
        self._request = request
        self._is_json = bool(chat.constraint and chat.constraint.is_json)
        self._phases = request.grammar.matcher() if isinstance(request.grammar, PhaseGrammar) else None
        self._stops = () if chat.constraint else tuple(filter(None, chat.stop))
        self._opens_a_text = chat.constraint is None and chat.prompt is None
        # Never flushed: the bytes of a character that the token limit cut in two are left out.
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._part: Part = "content"
        self._waiting = ""
        self._pieces: list[Piece] = []  # Not yet given out.
        self._last = Output([])
        self._stopped = False
        self._tokens: list[int] = []
        self._logprobs: list[Logprobs] = []
        self._scored = 0  # Tokens whose scores have been given out.
        self._reasoning_tokens = 0
        self._content, self._reasoning = StringIO(), StringIO()
        self._calls: list[tuple[CallStart, StringIO]] = []
        self._written = [0]  # The characters of content and arguments, before any token and after each.

    @property
    def is_finished(self) -> bool:
        return self._stopped or self._last.finish_reason is not None

    def read(self, output: Output) -> list[Piece]:
        self._last = output
        for token in output.tokens:
            self._written.append(self._written[-1])
            self._tokens.append(token)
            spans = self._spans(token)
            self._reasoning_tokens += any(part == "thought" for part, _ in spans)
            self._add(spans)
            if self._stopped:
                break
        if output.finish_reason and not self._stopped:
            self._add(self._phases.settle(last=True) if self._phases else [])
            self._emit(self._waiting)
        pieces, self._pieces = self._pieces, []
        self._logprobs += output.logprobs
        if self._logprobs:
            end = self._phases.settled if self._phases else len(self._tokens)
            scores, self._scored = self._kept(self._scored, end), end
            if scores.tokens:
                pieces.insert(0, scores)
        return pieces

    def _kept(self, start: int, end: int) -> Scores:
        places = [place for place in range(start, end) if not (self._phases and place in self._phases.dropped)]
        logprobs = [self._logprobs[place] for place in places] if self._logprobs else []
        return Scores([self._tokens[place] for place in places], logprobs)

    def reply(self) -> Reply:
        """Without its value, which is the constraint's to give."""
        reason = "stop" if self._stopped else self._last.finish_reason
        if reason is None:
            raise Failure("engine_fault", "The engine stopped before the reply ended.")
        text, reasoning = self._content.getvalue(), self._reasoning.getvalue()
        calls = [ToolCall(start.id, start.name, arguments.getvalue()) for start, arguments in self._calls]
        attempt = Attempt(self._request, self._tokens, text, self._last.cached_tokens, self._reasoning_tokens)
        kept = self._kept(0, len(self._tokens))
        closed = self._closed(calls[-1].arguments if calls else text)
        return Reply(text, None, reason, [attempt], kept.tokens, kept.logprobs, closed, reasoning, calls)

    def _closed(self, document: str) -> list[str] | None:
        if not self._last.closing_tokens or self._stopped:
            return None
        if not self._calls and not self._is_json:
            return [""]
        forced = self._written[-1] - self._written[-1 - self._last.closing_tokens]
        return closed_values(document, len(document) - forced)

    def _spans(self, token: int) -> list[Span]:
        if self._phases is None:
            return [("content", symbols_of(self._engine.vocabulary.tokens[token]))]
        if not self._phases.accept(token):
            raise Failure("engine_fault", "The engine gave a token that the grammar does not allow.")
        return self._phases.settle()

    def _add(self, spans: Sequence[Span]) -> None:
        for part, symbols in spans:
            if self._stopped:
                return
            if part == "aside":
                continue
            if part != self._part:
                self._emit(self._waiting.rstrip())  # The space before a marker belongs to the format.
                self._part, self._waiting = part, ""
                self._decoder.reset()
            if part == "name":
                start = CallStart(f"call_{secrets.token_hex(12)}", symbols)
                self._calls.append((start, StringIO()))
                self._pieces.append(start)
            elif text := self._decoder.decode(bytes_of(symbols)):
                self._release(self._waiting + self._without_opening_space(text))

    def _without_opening_space(self, text: str) -> str:
        """SentencePiece begins a text with a space that is no part of it."""
        opens, self._opens_a_text = self._opens_a_text, False
        if opens and text[0] == " " and not str(self._engine.tokenizer.decode(self._tokens[:1])).startswith(" "):
            return text[1:]
        return text

    def _release(self, text: str) -> None:
        end = len(text)
        if self._phases and self._part != "arguments":
            end = max(len(text.rstrip()), end - _MAX_WAITING_SPACE)
        if self._stops and self._part == "content":
            if found := [index for stop in self._stops if (index := text.find(stop)) >= 0]:
                end, self._stopped = min(found), True
            else:
                starts = range(max(len(text) - max(map(len, self._stops)), 0), end)
                end = next((i for i in starts if any(stop.startswith(text[i:]) for stop in self._stops)), end)
        self._waiting = "" if self._stopped else text[end:]
        self._emit(text[:end])

    def _emit(self, text: str) -> None:
        if not text:
            return
        piece: Piece
        last = self._pieces[-1] if self._pieces else None
        if self._part == "thought":
            self._reasoning.write(text)
            piece = Thought(last.text + text if isinstance(last, Thought) else text)
        elif self._part == "arguments":
            self._calls[-1][1].write(text)
            piece = Arguments(last.text + text if isinstance(last, Arguments) else text)
        else:
            self._content.write(text)
            piece = last + text if isinstance(last, str) else text
        self._written[-1] += 0 if self._part == "thought" else len(text)
        if type(last) is type(piece):
            self._pieces.pop()
        self._pieces.append(piece)
