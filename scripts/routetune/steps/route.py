"""Publishes one trial under its index, for a user who asks for just that file."""

from routetune.errors import ConfigError
from routetune.jobs.outcome import OUT_OF_TIME, Outcome
from routetune.jobs.run import Run
from routetune.report.results import publish_trial


def main(run: Run, index: str) -> None:
    outcome = Outcome(run, skipped_because=OUT_OF_TIME)
    entry = next((entry for entry in outcome.entries if entry.index == int(index)), None)
    if entry is None:
        raise ConfigError(f"The search has no route {index}; it has {len(outcome.entries)} routes.")
    publish_trial(run.name, run.space, run.store, entry, outcome.trials[entry.route])
