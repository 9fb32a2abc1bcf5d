"""The searches. They know no files, devices or back ends."""

from routetune.registry import Registry
from routetune.search.base import Problem, Search

SEARCHES: Registry[Search] = Registry("routetune.searches", "search", Search)  # type: ignore[type-abstract]


def create_search(name: str, problem: Problem) -> Search:
    return SEARCHES[name].create(problem)
