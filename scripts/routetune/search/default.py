"""`auto`, in a module that tells its abilities without importing numpy."""

from routetune.search.base import Guide, Problem, Search


class Default(Search):
    learns = uses_guide = True

    @classmethod
    def create(cls, problem: Problem) -> Search:
        from routetune.search.auto import Auto
        from routetune.search.guided import Guided

        return Auto(problem) if problem.guide == Guide() else Guided(problem)
