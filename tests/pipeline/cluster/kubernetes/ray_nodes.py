"""A Ray cluster that prints its address, and lasts until its input closes.

The first line of input holds each node's `rayStartParams` and variables, the head's first.
"""

import json
import os
import sys

from ray.cluster_utils import Cluster


def main():
    cluster = Cluster()
    try:
        for parameters, variables in json.loads(input()):
            os.environ.clear()
            os.environ.update(variables)
            sizes = {key.replace("-", "_"): int(value) for key, value in parameters.items()}
            cluster.add_node(include_dashboard=False, node_ip_address="127.0.0.1", **sizes)
        print(cluster.address, flush=True)
        sys.stdin.read()
    finally:
        cluster.shutdown()


if __name__ == "__main__":
    main()
