"""Finds the fastest way to build an inference engine, and proves that the gain is real."""

from routetune.errors import ExpressionError
from routetune.search.loop import Result, optimize
from routetune.space.space import Space

__all__ = ["ExpressionError", "Result", "Space", "optimize"]
