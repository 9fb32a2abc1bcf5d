"""Checks a study's delivered engine, on the samples under the config's `verify` key."""

from routetune.errors import RoutetuneError
from routetune.files import Json, write_json
from routetune.report.console import say
from routetune.study.study import Study
from routetune.study.verifying import verify


def main(study: Study) -> None:
    config, pool = study.request.config, study.request.pool
    given: Json = {key: config[key] for key in ("verify", "budget") if key in config}
    if pool.model and not study.request.cluster:  # where a job sees only the GPU that it is given
        given["devices"] = [pool.model]
    found = verify(study.home / "best", given)
    if not found.passed:
        raise RoutetuneError(f"The engine is not verified.\n{found}")
    say(str(found))
    write_json(study.folder.verified, found.as_json(), indent=2)
