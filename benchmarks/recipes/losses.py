"""Judges outputs without routetune's own check. Other tools' environments import this too."""

import numpy as np
from scipy.special import log_softmax

POOLED = ("top1", "kl")


def by_row(metric, sample, ours, exact):
    """The loss of each row, which is a token or an image. Padding is left out."""
    shown = sample["attention_mask"] == 1 if exact.ndim == 3 and "attention_mask" in sample else ...
    ours, exact = (one[shown].reshape(-1, one.shape[-1]).astype(float) for one in (ours, exact))
    if metric == "lInf":
        return np.abs(ours - exact).max(axis=1)
    if metric == "cos":
        norms = np.linalg.norm(ours, axis=1) * np.linalg.norm(exact, axis=1)
        return 1 - (ours * exact).sum(axis=1) / norms
    if metric == "top1":
        return ours.argmax(axis=1) != exact.argmax(axis=1)
    ours, exact = log_softmax(ours, axis=1), log_softmax(exact, axis=1)
    return (np.exp(exact) * (exact - ours)).sum(axis=1)


def overall(metric, losses):
    """The mean over all rows, or else what the worst row stays within for 99% of the inputs."""
    if metric in POOLED:
        return float(np.concatenate(losses).mean())
    return float(np.quantile([rows.max() for rows in losses], 0.99))
