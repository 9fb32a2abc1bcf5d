"""`top1` and `kl`, and what samples support."""

import numpy as np
import pytest
from scipy import special, stats

from routetune.measure.comparison import Comparison, Expected, compare
from routetune.measure.confidence import margin_for, share_bound
from routetune.measure.settings import Accuracy
from routetune.measure.tolerance import Tolerance


def record(*pairs):
    return compare([({"y": np.array(a)}, {"y": np.array(r)}) for a, r in pairs], Accuracy())


def flips(changed, count):
    same, other = ([[2.0, 1]], [[3.0, 1]]), ([[1.0, 2]], [[3.0, 1]])
    return record(*[other] * changed, *[same] * (count - changed))


def test_top1_is_the_share_of_all_rows_and_a_tie_agrees():
    first = [[0.0, 1], [1, 0], [0, 1]], [[1.0, 0], [1, 0], [1, 1]]
    assert record(first, ([[5.0, 0]], [[1.0, 0]]))["losses"]["y"]["top1"] == 0.25


def test_kl_takes_logits_or_probabilities_and_ignores_masked_classes():
    ours, exact = np.random.default_rng(0).normal(size=(2, 6, 9))
    ours[:, 0] = exact[:, 0] = -1e9
    shares = special.softmax(ours, axis=1), special.softmax(exact, axis=1)
    expected = stats.entropy(shares[1], shares[0], axis=1).mean()
    for pair in ((ours + 50, exact), shares):
        assert record(pair)["losses"]["y"]["kl"] == pytest.approx(expected)


@pytest.mark.parametrize("metric", ["top1", "kl"])
def test_a_single_score_has_no_largest_element_to_hide_behind(metric):
    found = record(([[0.6]], [[0.9]]))
    assert Tolerance(metric, 0.01).breach(found, found)


def test_a_single_score_is_a_choice_between_two_classes():
    assert record(([[0.49], [0.9]], [[0.51], [0.8]]))["losses"]["y"]["top1"] == 0.5
    assert (
        record(([[0.49], [-0.1], [-3], [2]], [[0.51], [0.1], [-3], [2]]))["losses"]["y"]["top1"]
        == 0.25
    )


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 2, 3, 1)])
def test_the_classes_of_an_image_are_found_in_either_layout(order):
    ours = (exact := np.random.default_rng(0).normal(size=(1, 5, 16, 16))).copy()
    ours[:, 2] += 99
    changed = np.mean(exact.argmax(axis=1) != 2)
    assert record((ours.transpose(order), exact.transpose(order)))["losses"]["y"]["top1"] == changed


def test_kl_takes_scores_after_a_sigmoid_as_a_choice_each():
    ours, exact = np.array([[0.9, 0.9, 0.1]]), np.array([[0.9, 0.1, 0.1]])
    assert record((ours, exact))["losses"]["y"]["kl"] == pytest.approx(0.8 * np.log(9))


@pytest.mark.parametrize("least", [1, 100])
def test_top1_does_not_pass_a_detector_whose_largest_element_is_a_coordinate(least):
    exact = np.random.default_rng(0).uniform(0, 1, (1, 100, 5))
    exact[..., :4] = least + 400 * exact[..., :4]
    (ours := exact.copy())[..., 4] = 0.5
    found = record((ours, exact))
    assert found["losses"]["y"]["top1"] == 0
    assert Tolerance("top1", 0.03).breach(found, found)


def test_top1_leaves_one_output_of_logits_alone_but_not_a_second_output():
    exact = np.random.default_rng(0).normal(size=(8, 10))
    alone = record((2 * exact + 5, exact))
    assert Tolerance("top1", 0.01).breach(alone, alone) is None
    both = compare([({"y": exact, "box": 2 * exact}, {"y": exact, "box": exact})], Accuracy())
    assert "'box'" in Tolerance("top1", 0.01).breach(both, both)


def compared(*samples):
    comparison = Comparison(Accuracy(), lambda: [expected for _, expected in samples])
    for ours, expected in samples:
        comparison.add({"y": np.array(ours)}, expected)
    return comparison.record()


@pytest.mark.parametrize("metric", ["top1", "kl"])
def test_a_declared_shape_is_judged_although_it_is_not_counted(metric):
    row = np.array([[3.0, 1]])
    batch = Expected({"y": row.repeat(16, 0)}, "a batch", made=True)
    found = compared(*[(row, Expected({"y": row}))] * 300, (row[:, ::-1].repeat(16, 0), batch))
    assert "on a batch" in Tolerance(metric, 0.02).breach(found, found)


def test_a_row_over_tokens_counts_although_some_are_padding():
    expected = Expected(
        {"y": np.array([[3.0, 1, 0]])}, visible={"y": np.array([[True, True, False]])}
    )
    assert compared(([[1.0, 3, 0]], expected))["losses"]["y"]["top1"] == 1


def test_a_flat_output_with_a_score_for_each_item_is_no_row_of_classes():
    expected = Expected({"y": np.array([0.9, 0.6, 0.1, 0.2])}, columns=["y"])
    assert compared(([0.9, 0.4, 0.1, 0.2], expected))["losses"]["y"]["top1"] == 0.25


def test_a_lossy_route_must_be_within_a_mean_limit_beyond_doubt():
    tolerance = Tolerance("top1", 0.02, labels=["y"], samples=300)
    verdicts = [tolerance.breach(flips(n, 300), {}, lossy=True) for n in (2, 5, 7)]
    assert verdicts[0] is None
    assert "on other inputs it may be" in verdicts[1]
    assert "loss of 0.0233, against a limit of 0.02" in verdicts[2]


def test_one_flip_among_the_few_searched_samples_does_not_rule_a_route_out():
    tolerance = Tolerance("top1", 0.02, labels=["y"], samples=300)
    assert tolerance.breach(flips(1, 32), {}, lossy=True) is None
    assert tolerance.breach(flips(8, 32), {}, lossy=True)


def test_a_few_labels_that_agree_clear_no_lossy_route():
    tolerance, found = Tolerance("top1", 0.05, labels=["y"], samples=8), flips(0, 8)
    assert "needs 60 predictions" in tolerance.breach(found, {}, lossy=True)
    assert tolerance.breach(found, {}) is None


def test_hidden_positions_count_for_nothing():
    exact = np.random.default_rng(0).normal(size=(1, 4, 8))
    ours, shown = exact.copy(), np.array([1, 1, 0, 0], bool).reshape(1, 4, 1)
    ours[0, 0], ours[0, 2], ours[0, 3] = -exact[0, 0], np.nan, 100
    expected = Expected({"y": exact}, visible={"y": shown})
    (comparison := Comparison(Accuracy(), lambda: [expected])).add({"y": ours}, expected)
    losses = comparison.record()["losses"]["y"]
    assert losses["top1"] == 0.5
    assert losses["l1"] == pytest.approx(np.abs(exact[0, 0]).mean())


@pytest.mark.parametrize(("failures", "count"), [(0, 4), (0, 300), (3, 300)])
def test_the_bound_is_the_exact_binomial_one(failures, count):
    exact = stats.binomtest(failures, count, alternative="less").proportion_ci(0.95).high
    assert share_bound(failures, count) == pytest.approx(exact)
    assert share_bound(failures, count, tries=3) > exact


@pytest.mark.parametrize("count", [8, 32, 300])
def test_the_margin_is_that_of_a_prediction_interval(count):
    expected = stats.t.ppf(0.99, count - 1) * (1 + 1 / count) ** 0.5
    assert margin_for(count) == pytest.approx(expected, rel=0.01)
