"""A PyTorch network as one operator of an export."""

from copy import deepcopy

import numpy as np
import torch
from torch import Tensor, nn

from fvtf.data.feature_store import FeatureStore
from fvtf.models.base import Batch, Network
from fvtf.nn.fields import Fields
from fvtf.rankers.base import TracedRows
from fvtf.tracing import NETWORK, Traced, constant


def traced_network(data: FeatureStore, network: Network, rows: TracedRows) -> Traced:
    # Without times a row skips its own item, so it may need one like more.
    count, past = network.history, data.history.whole(len(data.users))
    time, spare = (data.now_of(past), 0) if data.schema.time else (None, min(count, 1))
    likes = constant(past.last_likes(np.arange(past.owners), time, np.full(past.owners, -1), count + spare))[rows.user]
    if spare:
        likes = np.where((likes[:, :count] == rows.item[:, None]).cumsum(1) > 0, likes[:, 1:], likes[:, :count])
    items = np.hstack([rows.item[:, None], likes])
    fields = *rows.fields(data.users, rows.user), *rows.fields(data.items, items.clip(min=0)), *rows.context
    pictures = constant(data.items.pictures)[items.clip(min=0)]
    return Traced(np.zeros(1, np.float32), NETWORK, items, pictures, *fields, module=RowByRow(network).eval())


class RowByRow(nn.Module):
    """Takes B rows that each bring their own item and then their user's L last likes, where -1 is padding."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = deepcopy(network).cpu()

    def forward(self, inputs: list[Tensor]) -> Tensor:
        items, pictures, user_codes, user_weights, item_codes, item_weights, *context = inputs
        size = items.shape[0]
        rows, places = torch.arange(size), torch.arange(size)[:, None] + size * torch.arange(items.shape[1])

        def flat(of_items: Tensor) -> Tensor:  # [B, 1 + L, ...] to [(1 + L) B, ...], the rows' own items first
            return torch.cat(of_items.unbind(1))

        batch = Batch(
            user=rows,
            item=rows,
            users=Fields(user_codes, user_weights),
            items=Fields(flat(item_codes), flat(item_weights)),
            context=Fields(*context),
            pictures=flat(pictures),
            history=torch.where(items >= 0, places, -1)[:, 1:],
            features=torch.zeros(size, 0),
            targets=size,
        )
        return self.network(batch)
