"""Finds the fastest way to build an inference engine, and proves that the gain is real."""

import os

from routetune.api import apply, verify
from routetune.errors import ExpressionError, RoutetuneError
from routetune.search.loop import Result, optimize
from routetune.space.space import Space

# These libraries report their use unless told not to before they start. Every step inherits this.
for _switch in ("ORT_DISABLE_TELEMETRY", "HF_HUB_DISABLE_TELEMETRY", "OPENVINO_TELEMETRY_OPTOUT"):
    os.environ.setdefault(_switch, "1")
# Users of a Hub mirror set this to years, which overflows the HTTP client's poll beyond 24 days.
if (_wait := os.environ.get("HF_HUB_ETAG_TIMEOUT", "")).isdecimal():
    os.environ["HF_HUB_ETAG_TIMEOUT"] = str(min(int(_wait), 24 * 3600))

__all__ = ["ExpressionError", "Result", "RoutetuneError", "Space", "apply", "optimize", "verify"]
