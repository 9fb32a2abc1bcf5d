"""How far a timing may lie from the sparse model."""

import numpy as np

from routetune.search.auto.grid import Floats
from routetune.search.auto.trials import Trials

TYPICAL_NOISE, _NOISE_COUNTS = 0.015, 3  # the prior, and how many timings it is worth
_FREEDOM = 5.0  # of the Student's t distribution that residuals follow
# The interplay is the further noise, as a multiple of the least, of a route that is this far
# behind the fastest. It grows no more beyond the second distance. Both are in log time.
_BEHIND, _FAR_BEHIND = 0.1, 0.2
_INTERPLAYS = np.array([0.0, 0.4, 0.8, 1.4, 2.2])
_INTERPLAY_PRIOR = np.array([0.4, 0.2, 0.2, 0.1, 0.1])


class Noise:
    """All that the model cannot predict: timing, the luck of a build, and changes that interact.

    Changes that do much also interact much. So the further a route is behind the fastest, the less
    it says of small effects near the fastest. How much less is learned, by each chain.
    """

    def __init__(self, trials: Trials, chains: int, rng: np.random.Generator) -> None:
        times = trials.times[trials.original]
        self._rng, self._errors = rng, trials.errors[trials.original]
        self._fastest, self._graded = float(times.min()), not trials.grid.few
        # All gains are counted from the origin, so its time is never explained away. Nor is that
        # of a single change, which has no other to interact with.
        changes = (trials.points != trials.origin).sum(axis=1)
        self._firm = changes[trials.original] <= (1 if self._graded else 0)
        self._factors = np.where(self._firm, 1, self.factors(times, _INTERPLAYS[:, None]))
        self.least = np.full(chains, TYPICAL_NOISE)
        self._grade = np.zeros(chains, dtype=np.intp)
        self._trust = np.ones((chains, len(times)))

    @property
    def interplay(self) -> Floats:
        return _INTERPLAYS[self._grade]

    def factors(self, times: Floats, interplay: Floats | float) -> Floats:
        """The variance at each time, as a multiple of that at the fastest."""
        behind = np.clip(times - self._fastest, 0, _FAR_BEHIND) * self._graded
        return 1 + np.square(interplay * behind / _BEHIND)

    def precisions(self, floor: float) -> Floats:
        """By chain and timing. A timing that came with a wide error counts for less."""
        variances = self.least[:, None] ** 2 * self._factors[self._grade]
        return np.asarray(self._trust / np.maximum(variances, np.maximum(self._errors, floor) ** 2))

    def draw(self, misses: Floats, floor: float) -> None:
        """Draws all anew, given each chain's residuals."""
        rng, (chains, count) = self._rng, misses.shape
        own = (self._errors / self.least[:, None]) ** 2
        factors = np.maximum(self._factors, own[:, None])
        squares = ((self._trust * misses**2)[:, None] / factors).sum(axis=2)
        squares += _NOISE_COUNTS * TYPICAL_NOISE**2
        fits = -((count + _NOISE_COUNTS) * np.log(squares) + np.log(factors).sum(axis=2)) / 2
        self._grade = np.argmax(fits + np.log(_INTERPLAY_PRIOR) + rng.gumbel(size=fits.shape), 1)
        chosen = squares[np.arange(chains), self._grade]
        self.least = np.sqrt(chosen / rng.chisquare(count + _NOISE_COUNTS, chains))
        if not floor:  # a timing that is set aside too early is never explained
            surprise = misses**2 * self.precisions(0) / self._trust
            self._trust = rng.chisquare(_FREEDOM + 1, misses.shape) / (_FREEDOM + surprise)
            self._trust[:, self._firm] = 1
