"""Several worker processes, over gloo."""

import asyncio
from contextlib import closing

import psutil
import pytest

from maskwright.engine import Request, Sampling, load_engine
from maskwright.failures import Failure
from tests.engine.tiny import END, PLAIN, mixed_requests, replies, reply, save_tiny, vllm_spec, wait_for


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_tiny(tmp_path_factory.mktemp("tiny"))


def workers():
    return [child for child in psutil.Process().children() if "VLLM::Worker" in " ".join(child.cmdline())]


@pytest.mark.parametrize("mode", ["tensor_parallel", "pipeline_parallel", "data_parallel"])
def test_two_workers_reply_as_one_does_and_the_death_of_either_fails_every_request(folder, mode, caplog):
    spec, others = vllm_spec(folder, **{mode: 2}), workers()
    with closing(load_engine(spec.model_copy(update={"runtime": "embedded"}), device="cpu")) as reference:
        expected = replies(reference, mixed_requests(reference, 0))
    with closing(load_engine(spec, max_concurrency=8)) as engine:
        assert replies(engine, mixed_requests(engine, 0)) == expected
        stats, own = engine.stats(), [worker for worker in workers() if worker not in others]
        assert len(own) == 2
        assert (stats.accepted_tokens == 0) == ("masks alone" in caplog.text) == (mode == "pipeline_parallel")

        async def until_a_worker_dies(engine, request):
            if request:
                return await reply(engine, request)
            while engine.stats().tokens == stats.tokens:
                await asyncio.sleep(0.01)
            return own[-1].kill()

        long = [Request([index], 250, sampling=Sampling(1.0, logit_bias={END: -100.0})) for index in range(10)]
        failures = replies(engine, [*long, None], until_a_worker_dies)[:-1] + replies(engine, [PLAIN])
        assert {failure.code for failure in failures} == {"engine_fault"}
        assert not engine.healthy
    wait_for(lambda: not any(worker.is_running() for worker in own))


@pytest.mark.parametrize(
    ("changes", "device", "message"),
    [
        ({"vllm_arguments": {"enforce_eagre": True}}, None, "enforce_eagre: vLLM's engine has no such argument"),
        ({"vllm_arguments": {"device_ids": [0, 1]}}, None, "names 2 GPUs, and the model takes 1"),
        ({}, "mps", "not on mps"),
        ({"context_length": 257}, None, "257"),
    ],
)
def test_a_setting_that_cannot_hold_is_refused(folder, changes, device, message):
    with pytest.raises(Failure, match=message):
        load_engine(vllm_spec(folder).model_copy(update=changes), device=device)
