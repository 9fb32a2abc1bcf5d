"""Publishes one trial under its index, for a user who asks for just that file."""

from routetune.errors import ConfigError
from routetune.study.outcome import OUT_OF_TIME, Standing
from routetune.study.results import publish_trial
from routetune.study.study import Study


def main(study: Study, index: str) -> None:
    standing = Standing(study, skipped_because=OUT_OF_TIME)
    entry = next((entry for entry in standing.entries if entry.index == int(index)), None)
    if entry is None:
        raise ConfigError(
            f"The search has no route {index}; it has {len(standing.entries)} routes."
        )
    publish_trial(study.home, study.space, study.store, entry, standing.trials[entry.route])
