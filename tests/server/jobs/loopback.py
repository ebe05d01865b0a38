"""A Ray cluster on loopback, with a head and two workers: `python -m tests.server.jobs.loopback FOLDER`.

It prints its address, and lasts until its input closes. Each line of input kills one worker node.
"""

import os
import sys
from unittest.mock import patch

ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On any system. Else Ray finds its address by a socket to 8.8.8.8.
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "disabled",
    "RAY_worker_niceness": "0",  # Else a busy machine starves the workers.
    "HF_HUB_OFFLINE": "1",
}

if __name__ == "__main__":
    os.environ.update(ENVIRONMENT)
    from ray._private.node import Node
    from ray.cluster_utils import Cluster

    node = {"node_ip_address": "127.0.0.1", "include_dashboard": False, "temp_dir": sys.argv[1]}
    # This process asks cloud metadata addresses where it runs, even with the dashboard and usage statistics off.
    with patch.object(Node, "start_api_server"), patch("ray._private.utils.write_ray_address"):
        cluster = Cluster(True, head_node_args=node | {"num_cpus": 0, "no_monitor": True}, enable_token_auth=False)
    workers = [cluster.add_node(**node) for _ in range(2)]
    print(cluster.address, flush=True)
    for _ in sys.stdin:
        cluster.remove_node(workers.pop(), allow_graceful=False)
    cluster.shutdown()
