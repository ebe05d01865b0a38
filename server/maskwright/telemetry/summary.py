"""A trace with the user's text taken out: all that a log or a span may say of it."""

import re
import traceback
from array import array
from pathlib import PurePath
from typing import Any

from pydantic import ValidationError

from maskwright.failures import CODES, Failure
from maskwright.telemetry.traces import Attempt, Trace, digest
from maskwright_grammars.schema.dialects import SHAPES

_FIELDS = """arguments audio chat_template_kwargs choice content contract conversation echo format frequency_penalty
function function_call functions grammar guided_choice guided_grammar guided_json guided_regex input instructions json
json_schema logit_bias logprobs max_completion_tokens max_output_tokens max_tokens messages min_p modalities model n
name parameters presence_penalty previous_response_id prompt reasoning reasoning_effort regex repetition_penalty
response_format role schema seed stop store stream stream_options structured_outputs temperature text tool_calls
tool_choice tools top_k top_logprobs top_p"""
_OUR_WORDS = frozenset([*_FIELDS.split(), *SHAPES, "$defs", "definitions"])


def summarise(trace: Trace) -> dict[str, Any]:
    stages: dict[str, float] = {}
    for timing in trace.timings:
        stages[timing.stage] = stages.get(timing.stage, 0) + timing.ended - timing.started
    summary = {
        "request_id": trace.id,
        "client_request_id_hash": trace.client_id and digest(trace.client_id.encode("latin-1")),
        "tenant": trace.tenant,
        "method": trace.method,
        "route": trace.route,
        "status": trace.status,
        "outcome": trace.outcome,
        "stage": trace.outcome in CODES and CODES[trace.outcome].stage,
        "model": trace.model,
        "schema_hash": trace.schema_hash,
        "body_bytes": len(trace.body),
        "seconds": round(trace.ended - trace.started, 4),
        "first_token_seconds": round(trace.first_token_seconds or 0, 4),
        "stage_seconds": {name: round(seconds, 4) for name, seconds in stages.items()},
        "attempts": list(map(summarise_attempt, trace.attempts)),
        **(_summarise_failure(trace.failure) if trace.failure else {}),
    }
    return {key: value for key, value in summary.items() if value}


def summarise_attempt(attempt: Attempt) -> dict[str, Any]:
    request = attempt.request
    summary = {
        "outcome": attempt.outcome,
        "prompt_hash": digest(array("I", request.prompt).tobytes()),
        "prompt_tokens": len(request.prompt),
        "cached_tokens": attempt.cached_tokens,
        "output_tokens": len(attempt.tokens),
        "max_tokens": request.max_tokens,
        "temperature": request.sampling.temperature,
        "seed": request.sampling.seed,
    }
    return {key: value for key, value in summary.items() if value is not None}


def frames(error: BaseException) -> list[str]:
    """A traceback without its messages, which may quote the request."""
    return [
        f"{'/'.join(PurePath(frame.f_code.co_filename).parts[-2:])}:{line} in {frame.f_code.co_name}"
        for frame, line in traceback.walk_tb(error.__traceback__)
    ]


def _summarise_failure(failure: Failure) -> dict[str, Any]:
    root = [failure, *failure.causes][-1]
    return {
        "param": re.sub(r"[^.\[\]]+", _ours, re.sub(r"\[\d+\]", "[]", failure.param or "")[:200]),
        "pointer": re.sub(r"[^/]+", _ours, failure.pointer or "")[-200:],
        "causes": list(map(_kind, failure.causes)),
        "traceback": frames(root) if failure.status >= 500 and not isinstance(root, Failure | TimeoutError) else [],
    }


def _kind(error: BaseException) -> str:
    if isinstance(error, ValidationError):
        return f"ValidationError({', '.join(sorted({problem['type'] for problem in error.errors()}))})"
    return error.code if isinstance(error, Failure) else type(error).__name__


def _ours(word: re.Match[str]) -> str:
    return word[0] if word[0] in _OUR_WORDS else "*"
