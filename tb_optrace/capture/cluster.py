"""Tells the processes of one distributed run apart."""

import json
import os
from typing import Any


def worker_name(strategy: Any = None) -> str:
    """Such as `worker-1`; empty for a run of one process."""
    resolver = getattr(strategy, "cluster_resolver", None)
    if resolver and resolver.task_type and resolver.task_id is not None:
        return f"{resolver.task_type}-{resolver.task_id}"
    try:
        task = json.loads(os.environ["TF_CONFIG"])["task"]
        return f"{task['type']}-{task['index']}"
    except (KeyError, TypeError, ValueError):
        pass
    # Horovod, Open MPI and Slurm.
    for rank, size in (
        ("HOROVOD_RANK", "HOROVOD_SIZE"),
        ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
        ("SLURM_PROCID", "SLURM_NTASKS"),
    ):
        if rank in os.environ and os.environ.get(size, "1") != "1":
            return f"rank-{os.environ[rank]}"
    return ""
