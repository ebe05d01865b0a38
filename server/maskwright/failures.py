"""The one failure type that crosses every interface, and the table of its codes."""

from __future__ import annotations

from typing import Literal, NamedTuple

Stage = Literal["request", "schema", "prompt", "decode", "validate", "input", "output"]


class Kind(NamedTuple):
    stage: Stage
    status: int
    retryable: bool
    hint: str


CODES: dict[str, Kind] = {
    "invalid_request": Kind("request", 400, False, "Correct the request and send it again."),
    "unsupported_parameter": Kind("request", 400, False, "Leave that field out."),
    "invalid_api_key": Kind("request", 401, False, "Send the server's key as `Authorization: Bearer KEY`."),
    "forbidden_origin": Kind("request", 403, False, "Call the server at a loopback address, and not from a web page."),
    "not_found": Kind("request", 404, False, "The base URL ends in /v1."),
    "method_not_allowed": Kind("request", 405, False, "The Allow header lists this path's methods."),
    "request_too_large": Kind("request", 413, False, "Send a smaller body."),
    "queue_full": Kind("request", 429, True, "Send fewer requests at once, or raise --max-queue."),
    "request_timeout": Kind("request", 504, False, "Ask for a shorter reply, or raise --request-timeout."),
    "client_disconnected": Kind("request", 499, False, "The client gave up first; check its timeout."),
    "model_not_found": Kind("request", 404, False, "Check the name against models.yaml or a server's /v1/models."),
    "contract_not_found": Kind("request", 404, False, "Name a class from the file given to `serve --contracts`."),
    "api_key_required": Kind("request", 500, False, "Set MASKWRIGHT_API_KEY, or listen on 127.0.0.1."),
    "server_unreachable": Kind("request", 503, True, "Check --server, and that `maskwright serve` runs there."),
    "not_a_server": Kind("request", 502, False, "Give --server the address that `maskwright serve` prints."),
    "cluster_unavailable": Kind("request", 500, False, "Check --ray and `ray status`, on one of the cluster's nodes."),
    "listen_failed": Kind("request", 500, False, "Choose another --host or --port."),
    "invalid_option": Kind("request", 500, False, "The command's --help describes its options."),
    "internal_error": Kind("request", 500, False, "This is a bug in Maskwright; the server's log has the traceback."),
    "invalid_schema": Kind("schema", 400, False, "Correct the schema; a JSON pointer after # locates the cause."),
    "compiler_fault": Kind("schema", 503, True, "Try again, and check the machine's free memory."),
    "invalid_messages": Kind("prompt", 400, False, "Send messages in an order that the model's chat template takes."),
    "no_chat_template": Kind("prompt", 400, False, "Use an instruction-tuned model."),
    "context_length_exceeded": Kind("prompt", 400, False, "Shorten the input, or use a model with a longer context."),
    "token_limit_too_low": Kind("prompt", 400, False, "Raise the token limit, or require less in the schema."),
    "model_load_failed": Kind("decode", 500, False, "Check the model's files, the network and the free memory."),
    "engine_fault": Kind("decode", 500, True, "Try again, and restart Maskwright if it keeps happening."),
    "out_of_memory": Kind("decode", 503, True, "Lower --max-concurrency, or use a smaller model or context."),
    "worker_died": Kind("decode", 500, False, "Check the row, the validators and the memory; Ray's logs say more."),
    "dead_end": Kind("decode", 500, False, "The vocabulary may lack a byte that the schema needs; else report a bug."),
    "token_limit": Kind("decode", 422, False, "Raise the token limit, or bound the schema's strings and lists."),
    "validation_failed": Kind("validate", 422, False, "State the validator's rule in the field's description."),
    "invalid_catalogue": Kind("input", 500, False, "Correct that entry of models.yaml."),
    "invalid_schema_file": Kind("input", 400, False, "Give the schema as FILE.py:Class or FILE.json."),
    "invalid_document": Kind("input", 400, False, "Give each document as a string with some text in it."),
    "invalid_input": Kind("input", 400, False, "Correct the input, or name its columns or its encoding."),
    "duplicate_id": Kind("input", 400, False, "Give each row an id of its own."),
    "invalid_prompt": Kind("input", 400, False, "Correct the template, the instructions or the examples."),
    "invalid_batch_line": Kind("input", 400, False, "Each line is a JSON object with custom_id, method, url and body."),
    "invalid_log": Kind("input", 400, False, "Give the file from `serve --log`, or the server's standard error."),
    "invalid_record": Kind("input", 400, False, "Give a request's id, and the folder that `serve --record` wrote."),
    "newer_record": Kind("input", 400, False, "Upgrade Maskwright."),
    "missing_extra": Kind("input", 500, False, "Install it from Maskwright's folder: pip install '.[EXTRA]'."),
    "untested_version": Kind("input", 500, False, "Install the tested release: pip install '.[vllm]'."),
    "output_exists": Kind("output", 409, False, "Choose another path, or pass --overwrite."),
    "output_edited": Kind("output", 409, False, "Move the file away to have it rebuilt, or pass --overwrite."),
    "output_locked": Kind("output", 409, False, "Wait for that job, or choose another path."),
    "job_changed": Kind("output", 409, False, "Undo the change to resume, choose another path, or pass --overwrite."),
    "output_is_input": Kind("output", 409, False, "Choose another path."),
    "output_failed": Kind("output", 500, False, "Check the folder, its permissions and the free disk space."),
}


class Failure(Exception):
    """Why a request, row or job gave no result.

    `param` names the request field at fault, and `pointer` the place in the schema.
    """

    def __init__(self, code: str, message: str, *, param: str | None = None, pointer: str | None = None) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message
        self.param = param
        self.pointer = pointer
        self.stage, self.status, self.retryable, self.hint = CODES[code]

    def __str__(self) -> str:
        return self.message

    @property
    def causes(self) -> list[BaseException]:
        """What led to this, the root cause last."""
        chain: list[BaseException] = [self]
        while (cause := chain[-1].__cause__) and cause not in chain:
            chain.append(cause)
        return chain[1:]

    def to_dict(self) -> dict[str, object]:
        """The form that error bodies and error files share."""
        located = {} if self.pointer is None else {"pointer": self.pointer}
        return {
            "code": self.code,
            "message": self.message,
            "stage": self.stage,
            "retryable": self.retryable,
            "hint": self.hint,
            **located,
        }
