"""The export's copy of the read-out against the kernel, signal by signal and with no conversion."""

import numpy as np
import polars as pl
import pytest
import torch

from fvtf.export.readout import Readout


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize("rich", [True, False])
def test_every_signal_is_the_kernels(timed, rich, train, pairs):
    with train(timed=timed, rich=rich).store.reading() as trained:
        scorer = trained.scorer
        later = np.resize([0, 30, 5000], len(pairs)) * timed
        events = pl.DataFrame(pairs).select("user", "item", time=scorer.now + 10**6 * later)
        rows, past = scorer.code(events), scorer.history.of(np.arange(len(scorer.users)))
        wanted = scorer.taste.read(scorer.users, scorer.items, rows, rows.user, past, rows.item)
        user, item = torch.tensor(rows.user).long(), torch.tensor(rows.item).long()
        signals = Readout(scorer, scorer.taste, past)(user, item, torch.tensor(later).float()).numpy()
    differing = np.flatnonzero(~np.isclose(signals, wanted, atol=1e-3).all(axis=0))
    assert differing.tolist() == []
