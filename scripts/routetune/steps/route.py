"""Publishes one trial under its index, for a user who asks for just that file."""

from routetune.errors import ConfigError
from routetune.jobs.outcome import Outcome
from routetune.jobs.run import Run
from routetune.report.results import publish_trial


def main(run: Run, study: str, index: str) -> None:
    if study != run.name:
        raise ConfigError(f"There is no study '{study}'. This one is '{run.name}'.")
    outcome = Outcome(run, skipped_because="budget.seconds ran out")
    entry = next((entry for entry in outcome.entries if entry.index == int(index)), None)
    if entry is None:
        raise ConfigError(f"The search has no route {index}; it has {len(outcome.entries)} routes.")
    publish_trial(run.name, run.space, run.store, entry, outcome.trials[entry.route])
