"""Checks a study's delivered engine, on the samples under the config's `verify` key."""

from routetune.errors import RoutetuneError
from routetune.files import write_json
from routetune.report.console import say
from routetune.study.study import Study
from routetune.study.verifying import verify


def main(study: Study) -> None:
    given, pool = dict(study.settings.verify), study.request.pool
    skip = given.pop("skip", ())
    if budget := study.request.config.get("budget"):
        given["budget"] = budget
    if pool.model and not study.request.cluster:  # where a job sees only the GPU that it is given
        given["devices"] = [pool.model]
    found = verify(study.home / "best", given, skip)
    if not found.passed:
        raise RoutetuneError(f"The engine is not verified.\n{found}")
    say(str(found))
    write_json(study.folder.verified, found.as_json(), indent=2)
