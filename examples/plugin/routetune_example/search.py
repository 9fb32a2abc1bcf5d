"""A search that settles one knob at a time."""

from routetune.plugin import History, Route, Sweep


class Greedy(Sweep):
    """Each round tries the values of the next knob on top of the fastest route so far."""

    def propose(self, history: History, remaining: int | None) -> list[Route]:
        times = {seen.route: seen.time_ms for seen in history}
        leader = self.space.baseline
        for term in self.space.terms:
            values = self.space.values(leader)
            others = (self.space.make(values | {term.name: v}) for v in term.alternatives)
            routes = [route for route in (leader, *others) if self.problem.allows(route)]
            if untried := [route for route in routes if route not in times]:
                return untried[:remaining]
            leader = min(filter(times.get, routes), key=times.get, default=leader)
        return []
