"""All that routetune reads from, or sets on, the Snakemake that runs it.

Little of it is public API. `tests/flow/test_host.py` tries each member on a real workflow.
"""

import logging
import shlex
import sys
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from snakemake_interface_common.exceptions import WorkflowError

_CLOSING_ERROR = "At least one job did not complete successfully"
_ANY_TYPE = "ROUTETUNE_GPU_TYPE"
_PLUGIN_BACKOFF = 10  # seconds that the SLURM plugin adds after a poll that finds no job finished


class Host:
    """Snakemake does not know its executor while it parses, so ask only from input functions."""

    def __init__(self, workflow: Any, rules: Any) -> None:
        self._workflow, self._rules = workflow, rules

    @property
    def results(self) -> Path:
        """With a module's prefix."""
        return Path(self._rules.gather.output[0]).parent

    @property
    def is_main_process(self) -> bool:
        """A cluster's job parses the Snakefile again, and so does a user's `run:` rule."""
        return bool(self._workflow.is_main_process)

    @property
    def dry_run(self) -> bool:
        return bool(self._workflow.dryrun)

    @property
    def executes(self) -> bool:
        """Not so for --dry-run, --summary, --report, --delete-all-output and the like."""
        executor = self._workflow.executor_plugin
        return executor is not None and self.is_main_process and not self.dry_run

    @property
    def touches(self) -> bool:
        return bool(self._workflow.touch)

    @property
    def on_cluster(self) -> bool:
        return bool(self._workflow.non_local_exec)

    @property
    def in_conda(self) -> bool:
        methods = self._workflow.deployment_settings.deployment_method
        return "CONDA" in {method.name for method in methods}

    @property
    def cores(self) -> int:
        return int(self._workflow.global_resources.get("_cores").value or 1)

    @property
    def most_threads(self) -> int:
        """Of a trial."""
        settings = self._workflow.resource_settings
        override = getattr(settings.overwrite_threads.get(self._name("trial")), "value", None)
        return min(n for n in (self.cores, settings.max_threads, override) if isinstance(n, int))

    @property
    def most_jobs(self) -> int:
        return int(self._workflow.nodes)

    @property
    def most_gpus(self) -> int | None:
        cap = self._workflow.global_resources.get("gpu").value
        return None if cap is None else int(cap)

    @property
    def attempt(self) -> int:
        """Of the cluster's job that this process carries out."""
        return int(self._workflow.attempt)

    @property
    def retries(self) -> int:
        return int(self._rules.trial.rule.restart_times)

    @property
    def targets(self) -> list[str]:
        return list(map(str, self._workflow.dag_settings.targets))

    @property
    def config_files(self) -> list[Path]:
        return list(map(Path, self._workflow.configfiles))

    @property
    def config_arguments(self) -> list[str]:
        return list(self._workflow.config_settings.config_args or ())

    @property
    def forces_all(self) -> bool:
        return bool(self._workflow.dag_settings.forceall)

    def forces(self, rule: str) -> bool:
        return self._name(rule) in self._workflow.dag_settings.forcerun

    def asks_for(self, rule: str) -> bool:
        """Whether the command line has it as a target. A module may leave the rule out."""
        try:
            return self._name(rule) in self.targets
        except WorkflowError:
            return False

    def makes(self, path: str) -> bool:
        """Whether a rule has it as an output."""
        return any(rule.is_producer(path) for rule in self._workflow.rules)

    def set_resource(self, name: str, amount: int) -> None:
        self._workflow.register_resource(name, amount)

    def forget_files(self) -> None:
        """For after files have changed while the DAG is being built."""
        self._workflow.iocache.clear()
        # Or else every file in a folder that it has listed would now count as missing.
        self._workflow.iocache.exists_local.has_inventory.clear()

    def keep_only_errors_if_quiet(self) -> None:
        """Snakemake can be quiet about its scheduling only by being quiet about its errors too."""
        quiet = {kind.name for kind in self._workflow.output_settings.quiet or ()}
        if quiet >= {"RULES", "PROGRESS"}:
            logging.getLogger("snakemake.logging").addFilter(lambda r: r.levelno > logging.INFO)

    def hide_closing_error(self, explained: Callable[[], bool]) -> None:
        """A module has no `onerror` with which to end Snakemake before it prints that."""
        logging.getLogger("snakemake.logging").addFilter(
            lambda record: not (_CLOSING_ERROR in str(record.msg) and explained())
        )

    @property
    def executor(self) -> Any:
        return self._workflow.scheduler and self._workflow.scheduler._executor

    def poll_steadily(self) -> None:
        """The SLURM plugin polls ever more slowly, up to every three minutes, and a GPU is idle
        until its job is seen to be over. This holds it to --seconds-between-status-checks."""
        seconds = self._workflow.remote_execution_settings.seconds_between_status_checks

        def hold() -> None:
            while True:
                time.sleep(0.5)
                if getattr(self.executor, "next_seconds_between_status_checks", 0) > 0:
                    time.sleep(0.1)  # by when its wait has begun
                    self.executor.next_seconds_between_status_checks = seconds - _PLUGIN_BACKOFF

        if self._slurm_plugin:
            threading.Thread(target=hold, daemon=True).start()

    def allow_any_gpu_type(self) -> None:
        """The SLURM plugin refuses a type with a hyphen, such as a100-80gb, in each resource that
        could carry one. SLURM itself takes it."""
        if plugin := self._slurm_plugin:
            plugin.set_gres_string = partial(gpu_flags, plugin.utils.set_gres_string)

    @property
    def _slurm_plugin(self) -> Any:
        name = type(self._workflow.executor_settings).__module__
        return sys.modules[name] if name == "snakemake_executor_plugin_slurm" else None

    def _name(self, rule: str) -> str:
        """A workflow that has this one as a module may have renamed it."""
        return str(getattr(self._rules, rule).rule.name)


def gpu_flags(plugins_own: Callable[[Any], str], job: Any) -> str:
    """sbatch's, as the plugin writes them for a type that it accepts, with the real one put in."""
    if not (model := job.resources.get("gpu_model")):
        return plugins_own(job)
    resources = type(job.resources)(fromdict=dict(job.resources.items(), gpu_model=_ANY_TYPE))
    flags = plugins_own(SimpleNamespace(resources=resources))
    return flags.replace(_ANY_TYPE, shlex.quote(str(model)))
