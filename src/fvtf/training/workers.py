"""Many workers under torchrun. Without it there is one worker, and nothing here does anything."""

import os
import secrets
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed

from fvtf.console import logger

Value = TypeVar("Value")


@contextmanager
def join(device: str = "auto") -> Iterator[None]:
    """Join the job that torchrun's environment describes. Only the first worker prints notes meanwhile."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or "RANK" not in os.environ or distributed.is_initialized():
        yield
        return
    cuda = device != "cpu" and torch.cuda.is_available()
    if cuda:
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
    store, mine, size = next(distributed.rendezvous("env://"))
    store = distributed.PrefixStore(_attempt(store, mine, size), store)
    distributed.init_process_group("cpu:gloo,cuda:nccl" if cuda else "gloo", store=store, rank=mine, world_size=size)
    level = logger.level
    if rank():
        logger.setLevel("ERROR")
    try:
        yield
    finally:
        logger.setLevel(level)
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
    return distributed.get_world_size() if distributed.is_available() and distributed.is_initialized() else 1


def rank() -> int:
    return distributed.get_rank() if count() > 1 else 0


def share(message: bytes) -> bytes:
    """The first worker's message, on every worker."""
    if count() == 1:
        return message
    size = torch.tensor(len(message))
    distributed.broadcast(size, 0)
    if not size:
        return b""
    buffer = bytearray(int(size)) if rank() else bytearray(message)
    distributed.broadcast(torch.frombuffer(buffer, dtype=torch.uint8), 0)
    return bytes(buffer)


def copy_from(source: int, tensors: Iterable[Tensor]) -> None:
    if count() > 1:
        for tensor in tensors:
            distributed.broadcast(tensor, source)


def collect(mine: Value) -> list[Value]:
    """What each worker gives, in the order of their ranks, on every worker."""
    if count() == 1:
        return [mine]
    values: list = [None] * count()
    distributed.all_gather_object(values, mine)
    return values


def my_part(size: int) -> slice:
    """This worker's run of so many rows. The runs follow one another by rank."""
    return slice(size * rank() // count(), size * (rank() + 1) // count())


def average(tensors: Sequence[Tensor]) -> None:
    """Replace each tensor by its mean over the workers, in one message."""
    if count() > 1 and tensors:
        flat = torch.cat([tensor.flatten() for tensor in tensors])
        distributed.all_reduce(flat)
        for tensor, part in zip(tensors, (flat / count()).split([t.numel() for t in tensors]), strict=True):
            tensor.copy_(part.view_as(tensor))


def average_gradients(parameters: Sequence[Tensor]) -> None:
    """Every worker runs the same layers, so the same parameters have gradients on each."""
    if count() == 1:
        return
    average([weight.grad for weight in parameters if weight.grad is not None and not weight.grad.is_sparse])
    for weight in parameters:
        if weight.grad is not None and weight.grad.is_sparse:
            weight.grad = _average_rows(weight.grad.coalesce())


def _average_rows(gradient: Tensor) -> Tensor:
    """Exchange only the rows that were touched. NCCL has no sparse reduction, so they are padded and gathered."""
    rows, values = gradient.indices()[0], gradient.values()
    sizes = [int(size) for size in _gather(torch.tensor([len(rows)]))]

    def joined(mine: Tensor) -> Tensor:
        parts = _gather(torch.cat([mine, mine.new_zeros(max(sizes) - len(mine), *mine.shape[1:])]))
        return torch.cat([part[:size] for part, size in zip(parts, sizes, strict=True)])

    return torch.sparse_coo_tensor(joined(rows)[None], joined(values) / count(), gradient.shape, check_invariants=False)


def _gather(tensor: Tensor) -> list[Tensor]:
    parts = [torch.empty_like(tensor) for _ in range(count())]
    distributed.all_gather(parts, tensor)
    return parts
