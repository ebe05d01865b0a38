"""Our server in this process, with its clients in another, as real ones are."""

import multiprocessing
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from maskwright.api import create_app
from maskwright.api.running import in_background
from maskwright.chat import ChatModel
from maskwright.telemetry.logs import logging_to
from maskwright_bench.http.client import Endpoint, Reply

MODEL = "bench"

Post = Callable[[str, Sequence[dict[str, Any]]], tuple[float, list[Reply]]]  # Given a key and the bodies.


@contextmanager
def serving(chat: ChatModel, keys: Sequence[str], concurrency: int) -> Iterator[Post]:
    with (
        logging_to(Path(os.devnull)),
        in_background(create_app({MODEL: chat}, api_keys=keys, max_requests=2 * concurrency)) as port,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as clients,
    ):
        url = f"http://127.0.0.1:{port}/v1"
        yield lambda key, bodies: clients.submit(Endpoint(url, key).chat, bodies, concurrency).result()
