"""What a norm over a whole tensor cannot see, under every metric and under none."""

import numpy as np
import pytest

from routetune.measure.comparison import compare
from routetune.measure.settings import Accuracy
from routetune.measure.tolerance import Tolerance

LIMITS = {"l0": 0.05, "l1": 0.02, "l2": 1e-3, "lInf": 0.5, "cos": 0.01, "automatic": None}


def breach(metric, pairs, limit="usual", **more):
    found = compare([({"y": a}, {"y": r}) for a, r in pairs], Accuracy(atol=0.01, rtol=0.01))
    limit = LIMITS[metric] if limit == "usual" else limit
    return Tolerance(metric, limit, {"y": 1e-4}, **more).breach(found, {"losses": {}})


def normal(rng, *shape):
    return rng.standard_normal(shape).astype(np.float32)


def softmax(logits):
    return np.exp(logits) / np.exp(logits).sum(axis=-1, keepdims=True)


def one_score(rng):
    exact = rng.uniform(0.3, 0.9, (1, 1)).astype(np.float32)
    return exact / 2, exact, "row [0]"


def common_factor(rng):
    return 0.91 * (exact := 0.1 * normal(rng, 4, 256)), exact, ""


def common_offset(rng):
    return 1000 + normal(rng, 4, 256) / 20, 1000 + normal(rng, 4, 256) / 20, ""


def offset_of_one_value(rng):
    return 300 + normal(rng, 1, 1) / 20, 300 + normal(rng, 1, 1) / 20, ""


def masked(size, share):
    def make(rng):
        mask = np.where(rng.random((2, 4000)) < share, np.float32(size), np.float32(0))
        mask[:, 0], exact = size, normal(rng, 2, 4000) / 20
        return np.where(mask, mask, exact[::-1]), np.where(mask, mask, exact), ""

    return make


def one_row(rng):
    ours = (exact := normal(rng, 2, 512, 64) / 20).copy()
    ours[1, 7] *= -1
    return ours, exact, "[1, 7"


def one_quiet_row(rng):
    (exact := normal(rng, 256, 64))[9] *= 0.004
    (ours := exact.copy())[9] = 0
    return ours, exact, "[9"


def one_value(rng):
    ours = (exact := normal(rng, 1, 100_000) / 20).copy()
    ours[0, 77] += 0.3
    return ours, exact, "77"


def small_channel(axis, *shape):
    def make(rng):
        exact = 300 * normal(rng, *shape)
        np.moveaxis(exact, axis, 0)[4] /= 3e4
        np.moveaxis(ours := exact.copy(), axis, 0)[4] = 0
        return ours, exact, "4"

    return make


def large_probabilities(rng):
    (logits := normal(rng, 2, 30_000))[:, :2] = 13, 12
    (ours := logits.copy())[:, :2] = 12, 13
    return softmax(ours), softmax(logits), ""


def offset_beside_scores(rng):
    exact = np.stack([1000 + normal(rng, 64) / 20, rng.uniform(0.2, 1, 64)], 1).astype(np.float32)
    return np.where(exact > 2, np.float32(1000), exact), exact, ""


def one_label(rng):
    ours = (exact := rng.integers(900, 1000, 8)).copy()
    ours[3] += 1
    return ours, exact, "element [3]"


BLIND_SPOTS = {
    "one score": one_score,
    "a common factor": common_factor,
    "a common offset": common_offset,
    "an offset of one value": offset_of_one_value,
    "one entry at -1e9": masked(-1e9, 0),
    "nearly all at -1e4": masked(-1e4, 0.99),
    "half at -100": masked(-100, 0.5),
    "half at float32's least": masked(np.finfo(np.float32).min, 0.5),
    "one row": one_row,
    "one quiet row": one_quiet_row,
    "one value": one_value,
    "a small feature": small_channel(1, 1, 6),
    "a small last channel": small_channel(2, 1, 100, 6),
    "a small channel of an image": small_channel(1, 1, 6, 8, 8),
    "large probabilities": large_probabilities,
    "an offset beside scores": offset_beside_scores,
    "one label": one_label,
}


@pytest.mark.parametrize("metric", LIMITS)
@pytest.mark.parametrize("kind", BLIND_SPOTS)
def test_no_metric_passes_what_it_is_blind_to(metric, kind):
    rng = np.random.default_rng(0)
    cases = [BLIND_SPOTS[kind](rng) for _ in range(4)]
    why = breach(metric, [case[:2] for case in cases])
    assert why
    assert cases[0][2] in why or "l0 loss" in why
    assert "on sample" in why


@pytest.mark.parametrize("metric", LIMITS)
@pytest.mark.parametrize("kind", BLIND_SPOTS)
def test_rounding_passes_on_the_same_outputs(metric, kind):
    rng = np.random.default_rng(0)
    exact = [BLIND_SPOTS[kind](rng)[1] for _ in range(4)]
    rounded = [np.nextafter(r, 0) if r.dtype.kind == "f" else r for r in exact]
    pairs = [(np.where(abs(r) < 1e5, a, r), r) for a, r in zip(rounded, exact, strict=True)]
    assert breach(metric, pairs) is None


@pytest.mark.parametrize("shape", [(1, 1), (64, 1), (64, 2), (1, 1000), (2, 32, 96), (1, 8, 9, 9)])
@pytest.mark.parametrize("rectified", [False, True])
def test_values_that_happen_to_be_small_need_no_more_digits_than_the_rest(shape, rectified):
    rng = np.random.default_rng(1)
    exact = [normal(rng, *shape) for _ in range(32)]
    pairs = [(r + 0.002 * normal(rng, *shape), r) for r in exact]
    if rectified:
        pairs = [(np.maximum(a, 0), np.maximum(r, 0)) for a, r in pairs]
    assert breach("lInf", pairs, 0.02) is None


def test_channels_that_a_relu_seldom_lets_through_are_no_stricter_than_the_rest():
    rng = np.random.default_rng(2)
    offsets, pairs = 3 * normal(rng, 256), []
    for _ in range(4):
        exact = offsets + normal(rng, 64, 256)
        pairs.append((np.maximum(exact + 0.02 * normal(rng, 64, 256), 0), np.maximum(exact, 0)))
    assert breach("cos", pairs, 1e-3) is None


def test_a_channel_that_cancels_to_zero_may_hold_any_rounding():
    rng = np.random.default_rng(0)
    ours = (exact := normal(rng, 64, 8)).copy()
    ours[:, 3], exact[:, 3] = normal(rng, 2, 64) * 1e-7
    assert breach("automatic", [(ours, exact)]) is None


def test_a_mean_limit_lets_large_probabilities_move_a_little():
    logits = 4 * normal(rng := np.random.default_rng(0), 8, 4000)
    pair = softmax(logits + 0.02 * normal(rng, 8, 4000)), softmax(logits)
    assert breach("l1", [pair], 1e-4) is None


def test_a_threshold_refuses_no_row_for_its_rounding():
    rng = np.random.default_rng(0)
    ours = (exact := normal(rng, 64, 8)).copy()
    ours[3], exact[3] = normal(rng, 2, 8) * 1e-7
    assert breach("cos", [(ours, exact)]) is None


def test_labels_go_by_their_share_over_all_samples_unless_one_item_is_ruined():
    same, other = (np.array([1]), np.array([1])), (np.array([2]), np.array([1]))
    assert breach("l0", [other, *[same] * 99]) is None
    ours = (exact := np.zeros((100, 64), int)).copy()
    ours[7] = 1
    assert "one item's values, as in element [7, 0]" in breach("l0", [(ours, exact)])


def test_integers_agree_or_not_however_close():
    exact = np.full((1, 1000), 2**60)
    ours = exact + (np.arange(1000) < 5)
    assert "differs in 0.50% of its values" in breach("lInf", [(ours, exact)], 10)
    assert breach("cos", [(ours, exact)], 0.004)
    assert breach("cos", [(ours, exact)], 0.006) is None
    assert breach("l2", [(np.array([True]), np.array([False]))], 5)
