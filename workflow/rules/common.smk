import os
import sys
from functools import cache
from itertools import count
from pathlib import Path

# A checkout works without being installed. Jobs get the interpreter and the package through the
# environment, which keeps both out of Snakemake's rerun triggers.
SCRIPTS = Path(str(workflow.current_basedir)).parents[1] / "scripts"
if SCRIPTS.is_dir():
    sys.path.insert(0, str(SCRIPTS))
    paths = filter(None, [str(SCRIPTS), os.environ.get("PYTHONPATH")])
    os.environ.update(PYTHONPATH=os.pathsep.join(paths))

ENVIRONMENT = "../envs/jobs.yaml"
in_conda = "CONDA" in {method.name for method in workflow.deployment_settings.deployment_method}
os.environ.update(ROUTETUNE_PYTHON="python" if in_conda else sys.executable)

from routetune.files import read_json
from routetune.jobs.launch import RESOURCES, Launch

launch = Launch(workflow, config)
RUN = "results/.runs/{run}"


wildcard_constraints:
    run="[0-9a-f]+",
    route="[0-9a-f]+",
    wave="[0-9]+",
    index="[0-9]+",
    study="[^./][^/]*",


def step(name, arguments="", run=RUN.format(run="{wildcards.run}")):
    return f'"$ROUTETUNE_PYTHON" -P -m routetune.steps {name} {run} {{log:q}} {arguments}'


def device_threads(wildcards):
    return launch.request(wildcards.run)["job_threads"]


def device_resource(name):
    def value(wildcards, attempt):
        return launch.resource(name, wildcards.run, wildcards.get("route"), attempt)

    return value


DEVICE = {name: device_resource(name) for name in RESOURCES}


def earlier_first(wildcards):
    """A sweep that is stopped has then done its first routes, which trtexec's cache relies on."""
    member = Path(RUN.format(run=wildcards.run), "members", f"{wildcards.route}.json")
    return -read_json(member)["index"]


def run_of_study(wildcards):
    return RUN.format(run=launch.run_of(wildcards.study))


def first_run(wildcards):
    return RUN.format(run=next(iter(launch.runs)))


def unfinished_studies(wildcards):
    return expand(str(rules.publish.output[0]), run=launch.to_gather)


def of_each_study(name):
    return lambda wildcards: expand(f"{RUN}/{name}.done", run=list(launch.runs))


def everything(wildcards):
    """Where all is done, a file that no rule makes, which spares building the DAG."""
    return "results/.runs/gathered.json" if launch.done else rules.gather.output


def wave_of(run, wave):
    """A wave's plan, and the job of each of its routes by index. Snakemake waits for the plan."""
    plan = checkpoints.plan.get(run=run, wave=wave).output[0]
    return plan, jobs_of(plan, os.stat(plan).st_mtime_ns, run, wave)


@cache
def jobs_of(plan, version, run, wave):
    pattern = str(rules.trial.output[0])
    listed = read_json(Path(plan))
    first = listed.get("follows", {})  # routes that share a job go by its first one
    return {
        index: pattern.format(run=run, wave=wave, route=first.get(id, id))
        for id, index in listed["jobs"].items()
    }


def wave_before(wildcards):
    if wildcards.wave == "0":
        return []
    plan, jobs = wave_of(wildcards.run, int(wildcards.wave) - 1)
    return [plan, *dict.fromkeys(jobs.values())]


def waves(run):
    """Walks forwards to the empty wave. Walking back from the last one would miss new ones."""
    for wave in count():
        plan, jobs = wave_of(run, wave)
        yield plan, jobs
        if not jobs:
            return


def all_waves(wildcards):
    return list(
        {path: None for plan, jobs in waves(wildcards.run) for path in (plan, *jobs.values())}
    )


def last_plan(wildcards):
    return list(waves(wildcards.run))[-1][0]


def job_of_index(wildcards):
    """The job of that route or, where the store has it, the first plan that lists it."""
    index = int(wildcards.index)
    launch.check_route(wildcards.study, index)
    for plan, jobs in waves(launch.run_of(wildcards.study)):
        if index in jobs:
            return jobs[index]
        if not jobs or index < read_json(Path(plan))["settled_below"]:
            return plan
