"""From the command to the first record, with a real model, in new processes."""

import json
import os
import re
import secrets
import sys
import time
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from tempfile import TemporaryDirectory, TemporaryFile
from time import perf_counter

from maskwright.extract.prompt import INSTRUCTION
from maskwright_bench.errors import BenchmarkError
from maskwright_bench.http.client import Endpoint, chat_body
from maskwright_bench.interfaces.files import Order, orders, write_jsonl

COMMAND = (sys.executable, "-m", "maskwright")
WATCH_SECONDS = 0.01


def extract(model: str) -> float:
    with TemporaryDirectory() as folder, TemporaryFile() as log:
        source, schema, output = (Path(folder, name) for name in ("in.jsonl", "schema.json", "out.jsonl"))
        write_jsonl(source, orders(1))
        schema.write_text(json.dumps(Order.model_json_schema()), encoding="utf-8")
        arguments = ["extract", str(source), "--schema", str(schema), "--model", model, "-o", str(output)]
        start = perf_counter()
        with Popen([*COMMAND, *arguments], stdout=log, stderr=log) as process:
            while process.poll() is None and not (output.exists() and output.stat().st_size):
                time.sleep(WATCH_SECONDS)
            seconds = perf_counter() - start
        if process.returncode:
            log.seek(0)
            raise BenchmarkError(f"extract gave no record: {log.read().decode(errors='replace')[-500:]}")
        return seconds


def serve(model: str) -> float:
    [row], key = orders(1), secrets.token_hex()
    start = perf_counter()
    with Popen(
        [*COMMAND, "serve", "--model", model, "--port", "0"],
        stdout=DEVNULL,
        stderr=PIPE,
        text=True,
        env=os.environ | {"MASKWRIGHT_API_KEY": key},
    ) as process:
        try:
            line = ""
            for line in process.stderr or ():
                if ready := re.search(r"Serving ([^,\n]+).* at (http://\S+)", line):
                    body = chat_body(ready[1], INSTRUCTION, row["text"], Order.model_json_schema(), 256, stream=False)
                    Endpoint(ready[2], key).chat([body], 1)
                    return perf_counter() - start
            raise BenchmarkError(f"the server did not start: {line.strip()}")
        finally:
            process.terminate()
            process.communicate()
