"""Tensors between the workers of a job. With one worker, nothing here does anything."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, distributed

from fvtf.training.workers import count


def copy_from(source: int, tensors: Iterable[Tensor]) -> None:
    if count() > 1:
        for tensor in tensors:
            distributed.broadcast(tensor, source)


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
