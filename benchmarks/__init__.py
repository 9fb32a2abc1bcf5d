"""Benchmarks. `python -m benchmarks` runs them all."""

import routetune  # noqa: F401  (it turns off the telemetry of the libraries that are imported later)
