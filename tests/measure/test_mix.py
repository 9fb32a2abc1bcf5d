import pytest

from routetune.measure.mix import blend, by_shape, slowed
from routetune.measure.sampling import summarize

MIX = [{"label": "1x8", "weight": 0.75}, {"label": "8x8", "weight": 0.25}]


def timing(*ms, default=(1, 8)):
    rows = [
        summarize([ours]) | {"default": summarize([theirs]), "noise": 0.01, "throttled_samples": 0}
        for ours, theirs in zip(ms, default, strict=True)
    ]
    return blend(rows, MIX)


def test_a_gain_overall_does_not_excuse_a_loss_at_one_shape():
    lopsided = timing(1.2, 4)
    assert (lopsided["median_ms"], lopsided["default"]["median_ms"]) == pytest.approx((1.9, 2.75))
    assert slowed(lopsided, "median_ms", 0.05) == "it slows 1x8 by 20%, over limits.slowdown"
    assert slowed(lopsided, "median_ms", 0.25) is None


def test_the_verdict_pairs_the_last_timings():
    rows = by_shape([timing(1, 8)] * 3, [timing(9, 9)] * 5 + [timing(2, 4)] * 3, "median_ms")
    assert [(row["shape"], row["speedup"]) for row in rows] == [("1x8", 0.5), ("8x8", 2)]
