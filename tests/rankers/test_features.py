"""The Kalman filter and every feature against plain NumPy, which starts anew for each row and inverts its matrices."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import fvtf
from fvtf.data.events import SECOND
from fvtf.data.fields import with_slots
from fvtf.models.shape import LOGIT
from fvtf.rankers.base import TracedRows
from fvtf.rankers.factorisation.readout import traced_features
from fvtf.tracing import INPUT, Traced

USERS, ITEMS, EVENTS, START = 12, 20, 300, 1_700_000_000


def trained(timed, side_tables=True):
    """Pairs repeat, and many events share a time. The user 0 alone has their town."""
    random = np.random.default_rng(0)
    events = {name: random.integers(n, size=EVENTS) for name, n in (("user", USERS), ("item", ITEMS), ("label", 2))}
    if timed:
        events["time"] = START + 50 * random.integers(25, size=EVENTS)
    items = {"item": np.arange(ITEMS), "genre": random.choice(["a|b", "b", "c|a", ""], ITEMS)}
    items |= {"price": random.random(ITEMS), "brand": random.choice(["x", "y", "z"], ITEMS)}
    items |= {name: random.normal(size=(ITEMS, 6)).tolist() for name in ("look", "sound")}
    users = pl.DataFrame({"user": np.arange(USERS), "town": ["alone", *["north"] * 5, *["south"] * 6]})
    tables = {"items": pl.DataFrame(items), "users": users} if side_tables else {}
    return fvtf.train(fvtf.Dataset(pl.DataFrame(events), **tables), epochs=1, effort="quick")


def unpack(posterior):
    """The mean, its variances, and the number of pairs."""
    *mean, bias_variance, factor_variance, pairs = posterior.astype(float)
    return np.array(mean), np.array([bias_variance, *[factor_variance] * (len(mean) - 1)]), pairs


def as_phi(mean):
    return np.append(1, mean[1:])


def damping(variance):
    return (1 + np.pi / 8 * variance) ** -0.5


def kalman_filter(model, user, item, time, label, counted):
    """The mean and the covariance after the `counted` events, and the residuals of all."""
    mean, variance, _ = unpack(model.posteriors["user"].cold_start[user])
    precision, residuals = np.diag(1 / variance), np.zeros(len(item))
    for moment in np.unique(time):
        variance, gradient = np.linalg.inv(precision).diagonal(), np.zeros(len(mean))
        for event in np.flatnonzero(time == moment):
            item_mean, item_variance, _ = unpack(model.posteriors["item"].fitted[item[event]])
            phi, from_item = as_phi(item_mean), as_phi(mean) ** 2 @ item_variance
            kappa = damping(phi**2 @ variance + from_item)
            chance = 1 / (1 + np.exp(-kappa * (model.base + item_mean[0] + mean @ phi)))
            residuals[event], curvature = label[event] - chance, kappa * chance * (1 - chance)
            if counted[event]:
                precision = precision + curvature / (1 + curvature * from_item) * np.outer(phi, phi)
                gradient += residuals[event] * phi
        mean = mean + np.linalg.solve(precision, gradient)
    return mean, np.linalg.inv(precision), residuals


def reference(data, model, user, target, now, hidden):
    """One row's features, by name and subject."""
    _, item, time, label = data.history.of(np.array([user]))
    if model.timed:
        item, label, time = item[time < now], label[time < now], time[time < now]
    counted = (item != hidden) | model.timed
    mean, covariance, residual = kalman_filter(model, user, item, time, label, counted)
    item, time, label, residual = item[counted], time[counted], label[counted], residual[counted]
    later_events, age = (time[None] > time[:, None]).sum(1), (now - time) / SECOND
    items, users = model.posteriors["item"], model.posteriors["user"]

    item_mean, item_variance, item_pairs = unpack(items.fitted[target])
    phi, offset = as_phi(item_mean), model.base + item_mean[0]
    from_user, from_item = phi @ covariance @ phi, as_phi(mean) ** 2 @ item_variance
    filtered_logit = damping(from_user + from_item) * (offset + mean @ phi)
    fitted, fitted_variance, user_pairs = unpack(users.fitted[user])
    is_fitted = user_pairs > 0 and now <= model.until
    fitted_logit = damping(phi**2 @ fitted_variance + as_phi(fitted) ** 2 @ item_variance) * (offset + fitted @ phi)
    same, has_clock = (item == target) & (target != 0), model.timed and len(item)
    single = {
        "logit": fitted_logit if is_fitted else filtered_logit,
        "filtered_logit": filtered_logit,
        "undamped_logit": offset + mean @ phi,
        "deviation_from_user": from_user**0.5,
        "deviation_from_item": from_item**0.5,
        "filtered_bias": mean[0],
        "item_bias": item_mean[0],
        "item_bias_deviation": item_variance[0] ** 0.5,
        "item_norm": np.linalg.norm(item_mean[1:]),
        "log_item_pairs": np.log1p(item_pairs),
        "is_new_item": item_pairs == 0,
        "cold_start_logit": offset + unpack(users.cold_start[user])[0] @ phi,
        "short_term_affinity": (0.9**later_events * residual) @ items.fitted[item, 1 : model.width] @ item_mean[1:],
        "fitted_logit": is_fitted * fitted_logit,
        "is_fitted": is_fitted,
        "fitted_bias": is_fitted * fitted[0],
        "log_user_pairs": is_fitted * np.log1p(user_pairs),
        "log_events": np.log1p(len(item)),
        "log_since_last": np.log1p(age[-1]) if has_clock else 0,
        "log_ties": np.log((time == time[-1]).sum()) if has_clock else 0,
        "log_since_first": np.log1p(age[0]) if has_clock else 0,
        "log_item_events": np.log1p(same.sum()),
        "log_since_item": np.log1p(age[same].min()) if same.any() else 0,
        "item_residual": residual[same].sum() / (same.sum() + 1),
    }
    found = {(name, None): value for name, value in single.items()}

    def mean_residual(weight):
        return weight @ residual / (weight.sum() + 1)

    for decay in (1.0, 0.97, 0.9, 0.7, 0.0):
        weight = decay**later_events
        found["mean_residual", decay] = mean_residual(weight)
        found["like_rate", decay] = (weight @ label + 0.5) / (weight.sum() + 1)
    for seconds in (120, 86_400):
        weight = np.exp(-age / seconds)
        found["session_residual", seconds] = mean_residual(weight)
        found["log_session_events", seconds] = np.log1p(weight.sum())
    for modality, sketch in enumerate(np.split(items.sketch, 2, axis=1)):
        cosine = sketch[item] @ sketch[target]
        for prefix, weight in (("", 1.0**later_events), ("recent_", 0.9**later_events)):
            found[f"{prefix}similarity", modality] = weight @ cosine / (weight.sum() + 1)
            covariation = (weight * cosine) @ (residual - mean_residual(weight))
            found[f"{prefix}liked_similarity", modality] = covariation / (weight.sum() + 1) ** 0.5
    surplus = residual - mean_residual(np.ones(len(item)))
    for field, slots in with_slots(model.layouts["item"].fields):
        if field.kind != "numeric":
            codes = data.items.codes[:, slots]
            sharing = [(codes[item] == code).any(1) for code in codes[target] if code > field.other]
            found["log_value_events", field.name] = np.log1p(np.sum(sharing))
            found["value_affinity", field.name] = sum(surplus[each].sum() / (each.sum() + 2) for each in sharing)
    return found


@pytest.mark.parametrize("timed", [True, False])
def test_every_feature_follows_its_formula(timed):
    """Rows fall before, on, between and after the events' times. Users and items include unknown ones."""
    random, size = np.random.default_rng(1), 120
    rows = {"user": random.integers(USERS + 1, size=size), "item": random.integers(ITEMS + 1, size=size)}
    with trained(timed).store.reading() as held:
        data, model = held.data, held.ranker.factorisation
        instances = data.instances(pl.DataFrame(rows).cast(pl.String))
        events = instances.events
        if timed:
            events.time[:] = SECOND * (START + 25 * random.integers(-2, 60, size=size))
        else:  # as for a drawn negative, some rows must not see another item than their own
            hidden = np.where(random.random(size) < 0.3, random.permutation(events.item), events.item)
            instances = instances._replace(hidden=hidden)
        found = replace(model, shift=np.float32(0), scale=np.float32(0.01)).features(data, instances) * 100
        rows = zip(events.user, events.item, events.time, instances.hidden, strict=True)
        wanted = [reference(data, model, *row) for row in rows]
    names = [(feature.name, feature.subject) for feature in model.declared]
    assert set(names) == set(wanted[0])
    assert names[LOGIT] == ("logit", None)
    for column, name in enumerate(names):
        assert found[:, column] == pytest.approx([float(row[name]) for row in wanted], abs=2e-4), name


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize("side_tables", [True, False])
def test_an_export_reads_the_same_features_as_the_kernel(timed, side_tables, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    from fvtf.export.writing import write

    user, item = np.divmod(np.arange((USERS + 1) * (ITEMS + 1)), ITEMS + 1)
    later = np.resize([0, 30, 5000, 7], len(user)) * timed
    with trained(timed, side_tables).store.reading() as held:
        data, model = held.data, held.ranker.factorisation
        instances = data.instances(pl.DataFrame({"user": user, "item": item}).cast(pl.String))
        instances.events.time[:] += int(SECOND) * later
        wanted = model.features(data, instances)
        rows = instances.events
        given = {"user": rows.user.astype(np.int64), "item": rows.item.astype(np.int64), "later": later.astype("f4")}
        inputs = {name: Traced(np.zeros_like(column[:1]), INPUT, name=name) for name, column in given.items()}
        traced = traced_features(data, model, TracedRows(context=None, seconds=None, **inputs))
        write(list(inputs.values()), traced, tmp_path / "features.onnx")
    found = onnxruntime.InferenceSession(tmp_path / "features.onnx").run(None, given)[0]
    agreeing = np.isclose(found, wanted, atol=1e-3).all(axis=0)
    assert [feature for feature, agrees in zip(model.declared, agreeing, strict=True) if not agrees] == []


def test_erasing_leaves_nothing_of_a_user_or_of_their_values():
    with trained(timed=True).store.reading() as held:
        data, model = held.data, held.ranker.factorisation
        user = data.users.rows(["0"])
        codes = data.users.codes[user, -1]
        model.priors["user"].table[codes] = 7  # so small a log may have shrunk the town's effect to nothing
        theirs = [array[user[0]].tobytes() for array in model.posteriors["user"].arrays().values() if array.size]
        theirs.append(model.priors["user"].table[codes].tobytes())

        def traces():
            saved = b"".join(array.tobytes() for array in model.state().arrays.values())
            return [each in saved for each in theirs]

        model.features(data, data.instances(pl.DataFrame({"user": ["0"], "item": ["1"]})))
        assert all(traces())
        model.erase(user, codes, SECOND * START)
        assert not any(traces())
        assert model.state().meta["until"] == SECOND * START
        assert not model.blank_state(len(data.items)).vectors.any()
