"""The default search, which changes many knobs in a build and infers which of them matter."""

from routetune.search.auto.search import Auto

__all__ = ["Auto"]
