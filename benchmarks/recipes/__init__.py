"""How each peer makes an engine. These run in the peer's own environment."""

from pathlib import Path

import numpy as np


def read_samples(folder):
    return [dict(np.load(path)) for path in sorted(Path(folder).glob("*.npz"))]
