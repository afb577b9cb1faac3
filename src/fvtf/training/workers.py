"""Many workers under torchrun. Without it there is one worker, and nothing here does anything."""

import os
import secrets
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from fvtf.console import muted


@contextmanager
def join(device: str = "auto") -> Iterator[None]:
    """Join the job that torchrun's environment describes. Only the first worker prints notes meanwhile."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or "RANK" not in os.environ or _job():
        yield
        return
    import torch
    from torch import distributed

    from fvtf.hardware import choose_device

    gpu = ""
    if device != "cpu" and torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())
    if choose_device(device).type == "cuda":
        gpu = str(torch.cuda.get_device_properties(torch.cuda.current_device()).uuid)
    store, mine, size = next(distributed.rendezvous("env://"))
    store = distributed.PrefixStore(_attempt(store, mine, size), store)
    store.set(f"gpu/{mine}", gpu)
    gpus = {store.get(f"gpu/{each}") for each in range(size)} - {b""}
    nccl = len(gpus) == size  # it needs a GPU for each worker
    distributed.init_process_group("cpu:gloo,cuda:nccl" if nccl else "gloo", store=store, rank=mine, world_size=size)
    before = muted.set(rank() > 0)
    try:
        yield
    finally:
        muted.reset(before)
        distributed.destroy_process_group()


def _attempt(store: Any, mine: int, size: int) -> str:
    """A new name that all workers agree on. torchrun's store outlives a restart, with the dead workers' addresses."""
    name = secrets.token_hex(8)
    if mine:
        store.set(f"ask/{mine}", name)
        name = store.get(f"answer/{name}").decode()
        store.set(f"{name}/{mine}", "heard")
        return name
    while not store.check([f"{name}/{other}" for other in range(1, size)]):
        for other in range(1, size):  # a question may be a dead worker's, until the living one replaces it
            store.set(f"answer/{store.get(f'ask/{other}').decode()}", name)
        time.sleep(0.01)
    return name


def count() -> int:
    return job.get_world_size() if (job := _job()) else 1


def rank() -> int:
    return job.get_rank() if (job := _job()) else 0


def _job() -> Any:
    """`torch.distributed`, if this process has joined a job. One that has not even imported it has joined none."""
    distributed: Any = sys.modules.get("torch.distributed")
    return distributed if hasattr(distributed, "is_initialized") and distributed.is_initialized() else None


def share[Value](mine: Value) -> Value:
    """What the first worker gives, on every worker."""
    values = [mine]
    if count() > 1:
        _job().broadcast_object_list(values)
    return values[0]


def collect[Value](mine: Value) -> list[Value]:
    """What each worker gives, in the order of their ranks, on every worker."""
    values = [mine] * count()
    if count() > 1:
        _job().all_gather_object(values, mine)
    return values


def my_part(size: int) -> slice:
    """This worker's run of so many rows. The runs follow one another by rank."""
    return slice(size * rank() // count(), size * (rank() + 1) // count())
