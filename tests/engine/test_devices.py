import sys
from contextlib import closing

import psutil
import pytest
import torch

from maskwright.engine.devices import cgroup_headroom, choose_device, is_out_of_memory
from maskwright.engine.embedded.loading import start
from maskwright.failures import Failure
from tests.engine.tiny import PLAIN, byte_tokenizer, replies, tiny_model

V2 = {
    "proc/self/cgroup": "0::/pod/box",
    "sys/fs/cgroup/pod/box/memory.max": "max",
    "sys/fs/cgroup/pod/memory.max": "1000",
    "sys/fs/cgroup/pod/memory.current": "700",
    "sys/fs/cgroup/pod/memory.stat": "anon 500\ninactive_file 100",
}
V1_IN_A_CONTAINER = {
    "proc/self/cgroup": "5:cpu,cpuacct:/docker/box\n4:memory:/docker/box",
    "sys/fs/cgroup/memory/memory.limit_in_bytes": "1000",
    "sys/fs/cgroup/memory/memory.usage_in_bytes": "700",
    "sys/fs/cgroup/memory/memory.stat": "total_inactive_file 100",
}


@pytest.mark.parametrize(("files", "expected"), [(V2, [400]), (V1_IN_A_CONTAINER, [400]), ({}, [])])
def test_cgroup_limits_count(tmp_path, files, expected):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert list(cgroup_headroom(tmp_path)) == expected


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux holds a process to these limits")
@pytest.mark.parametrize(("name", "usage"), [("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")])
def test_the_pool_fits_under_a_ulimit(name, usage):
    def answers():
        with closing(start(tiny_model(max_position_embeddings=1 << 20), byte_tokenizer(), 64)) as engine:
            return replies(engine, [PLAIN])

    expected, process, kind = answers(), psutil.Process(), getattr(psutil, name)
    soft, hard = process.rlimit(kind)
    process.rlimit(kind, (getattr(process.memory_info(), usage) + (1 << 30), hard))
    try:
        assert answers() == expected
    finally:
        process.rlimit(kind, (soft, hard))


def test_an_absent_device_lists_the_present_ones():
    with pytest.raises(Failure, match=r"no device 'cuda:99'.*cpu"):
        choose_device("cuda:99")


def test_the_cpu_allocators_refusal_is_recognised():
    with pytest.raises(RuntimeError) as caught:
        torch.empty(1 << 60, dtype=torch.uint8)
    assert is_out_of_memory(caught.value)
    assert not is_out_of_memory(RuntimeError("shapes do not match"))
