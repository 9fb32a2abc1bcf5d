"""Whether a verdict's interval covers the speedup that a repeat of that verdict shows."""

import json
import os
import sys
from collections.abc import Iterator
from itertools import pairwise, permutations
from statistics import fmean, median

from benchmarks import real_models
from benchmarks.runs import fresh_project, measured_run, table

REPEATS = 20
STUDIES = {
    "MiniLM, int8": (real_models.minilm, "-int8=[off|on]"),
}


def covers(one: dict, other: dict) -> bool:
    low, high = one["speedup_interval"]
    return low <= other["speedup"] <= high
