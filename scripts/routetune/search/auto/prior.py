"""How likely each feature is to matter, and how much, with the rates learned from the data."""

import numpy as np

from routetune.search.auto.grid import Features, Floats, Ints
from routetune.search.auto.regression import GAINS, LOSSES, MEANS
from routetune.search.auto.trials import Trials

# Pseudo-counts of changes. The counts in the data soon outweigh them.
_GAINS, _LOSSES, _INERT = 1.5, 2.5, 30.0
_SIZES = 5 * np.array([0.35, 0.35, 0.22, 0.08])
_SIBLINGS = 4.0

_IDLE_WEIGHT = 0.05
_SAME_ENGINE_WEIGHT = 0.002
_MASKING_SLOWNESS = 0.08  # in log time

_PAIR_CHANCE = 0.2  # that two changes which both help also interact
_KNOWN_PAIRS = 0.5  # the share of interactions that an earlier study has found
_LOSS_AS_PARENT = 0.1
_ORPHANS = 2.0  # changes that matter in pairs only; also what the pair chance applies to


class Prior:
    def __init__(self, trials: Trials, features: Features) -> None:
        self._features, self._hints = features, trials.hints
        self._siblings = np.bincount(features.knob)[features.knob] - 1
        self._live = _live(trials, features)
        idle = np.where(trials.grid.idle[features.knob], _IDLE_WEIGHT, 1.0)
        self._weights = idle * self._live / np.sqrt(1 + self._siblings)
        self.pair_chances = np.zeros(0)

    def odds(self, columns: Ints, slabs: Ints, rng: np.random.Generator) -> Floats:
        """Draws the rates for each chain, and gives the odds against zero by slab and column."""
        chains, singles, knob = len(columns), self._features.singles, self._features.knob
        chain, slot = np.nonzero((columns > 0) & (columns <= singles))
        counts = np.zeros((chains, len(MEANS)))
        np.add.at(counts, (chain, slabs[chain, slot]), 1)
        in_knob = np.zeros((chains, knob.max() + 1))
        np.add.at(in_knob, (chain, knob[columns[chain, slot] - 1]), 1)
        others = in_knob[:, knob]
        others[chain, columns[chain, slot] - 1] -= 1

        shares = np.zeros_like(counts)
        for side, pseudo in ((GAINS, _GAINS), (LOSSES, _LOSSES)):
            sizes = rng.gamma(counts[:, side] + _SIZES)
            amount = rng.gamma(counts[:, side].sum(axis=1, keepdims=True) + pseudo)
            shares[:, side] = amount * sizes / sizes.sum(axis=1, keepdims=True)
        total = self._weights.sum()
        inert = np.maximum(total - counts.sum(axis=1), 0) + np.clip(total, 1, _INERT)
        active = shares.sum(axis=1, keepdims=True)
        rate = active / (active + rng.gamma(inert)[:, None])
        shares /= active
        # Where some values of a knob matter, so may the rest.
        pooled = (_SIBLINGS + self._siblings) / _SIBLINGS
        chance = rate * self._weights + others * self._live / _SIBLINGS / pooled
        chance = np.minimum(chance, 0.9)

        either_sign = np.tile(shares[:, GAINS] + shares[:, LOSSES], 2) / 2
        pairs = either_sign[:, :, None] * self.pair_chances
        alone = shares[:, :, None] * chance[:, None, :]
        if hints := self._hints:
            alone = alone * hints.novelty + hints.effects * self._live
            pairs *= 1 - hints.trust * _KNOWN_PAIRS
            for column, (first, second) in enumerate(self._features.pairs.tolist()):
                pairs[:, :, column] += hints.pairs.get((first, second), 0)
        chances = np.concatenate([np.zeros((*counts.shape, 1)), alone, pairs], axis=2)
        return np.asarray(chances / np.maximum(1 - chances.sum(axis=1, keepdims=True), 0.02))

    def interactions(self, helps: Floats, hurts: Floats) -> Floats:
        """The chance that each two single features interact, from those of their own effects."""
        orphan = _ORPHANS * self._weights / max(self._weights.sum(), _ORPHANS)
        parent = np.minimum(helps + _LOSS_AS_PARENT * hurts + orphan, 1)
        knob = self._features.knob
        apart = np.triu(knob[:, None] != knob)
        return np.asarray(_PAIR_CHANCE * np.outer(parent, parent) * apart)


def _live(trials: Trials, features: Features) -> Floats:
    """For each single feature 1, or far less if it has been seen to leave an engine unchanged."""
    live = np.ones(features.singles)
    base = trials.times[trials.rows(trials.origin)].mean()
    for plain, other in trials.twins():
        first, second = features.table(np.stack([plain, other]))[:, 1 : 1 + features.singles]
        # A slow engine may owe its slowness to a change that switches the others off.
        # And a change that made a much faster engine may have given them something to do.
        behind = trials.times[trials.rows(plain)].mean() - np.array([base, trials.times.min()])
        masked, outrun = np.clip(behind / _MASKING_SLOWNESS, 0, 1) ** 2
        weight = _SAME_ENGINE_WEIGHT + masked + outrun * _IDLE_WEIGHT
        live = np.minimum(live, np.where(first != second, weight, 1))
    return live
