"""A sweep on two Ray nodes, one of which dies. test_sweep.py runs this in a network of its own.

Even with its statistics off, a head node asks the clouds' metadata addresses where it is, unless its home holds
a cluster's configuration, and it posts a report. Both are seen to here, and the network is the backstop.
"""

import fcntl
import os
import socket
import struct
import subprocess
import sys
from pathlib import Path

import psutil

from waiting import wait_for

SET_INTERFACE_FLAGS, UP = 0x8914, 1


def keep_to_loopback(home):
    assert not any(interface.isup for interface in psutil.net_if_stats().values()), "this network is not a new one"
    with socket.socket() as handle:
        fcntl.ioctl(handle, SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", UP))
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    os.environ.update(
        HOME=str(home),
        RAY_USAGE_STATS_ENABLED="0",
        RAY_USAGE_STATS_REPORT_URL="http://127.0.0.1:9/",
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
    )


def main(folder, sweep_command):
    keep_to_loopback(folder)
    for name, value in {"period_ms": 500, "initial_delay_ms": 0, "failure_threshold": 4}.items():
        os.environ[f"RAY_health_check_{name}"] = str(value)
    from ray.cluster_utils import Cluster

    options = {"num_cpus": 1, "object_store_memory": 10**8, "node_ip_address": "127.0.0.1"}
    cluster = Cluster(initialize_head=True, head_node_args=options | {"include_dashboard": False})
    doomed = cluster.add_node(**options)
    sweep = subprocess.Popen([*sweep_command, "--address", cluster.address])
    try:
        wait_for(lambda: len(list(folder.glob("out/*/*/checkpoint.gaex"))) == 2)
        raylet = psutil.Process(doomed.all_processes["raylet"][0].process.pid)
        for process in (*raylet.children(recursive=True), raylet):
            process.kill()
        assert sweep.wait(timeout=900) == 0  # only against a hang: a busy core can need four minutes
    finally:
        sweep.kill()
        cluster.shutdown()


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
