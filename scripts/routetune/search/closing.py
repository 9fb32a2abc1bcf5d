"""Lets a search finish its work before a deadline cuts it off."""

from routetune.search.base import History, Search
from routetune.space.route import Route

_CLOSING_ROUNDS = 2


def timely_round(
    search: Search, history: History, remaining: int | None, turns: float
) -> list[Route]:
    """The next round, where there is time for each device to start so many more builds.

    Near the end those are the search's budget, so that it builds what its tests point to. If it has
    no use for so few, it goes on as before, since a later run may carry on.
    """
    builds, problem = max(turns, 1), search.problem
    if builds * problem.slots <= _CLOSING_ROUNDS * problem.batch:
        builds = int(builds) * problem.slots
        if routes := search.next_round(history, min(builds, remaining or builds)):
            return routes
    return search.next_round(history, remaining)
