"""Writes the model's parts, each with the inputs that the samples give it."""

from pathlib import Path

from routetune.files import token, write_json, write_text
from routetune.jobs.parts import Parts
from routetune.jobs.run import Run
from routetune.model.parts.folder import INDEX, split


def main(run: Run, done: str) -> None:
    parts = Parts(run)
    parts.claim_earlier_merge()
    index = parts.index
    if index is None or not (parts.edited or index.get("case") == parts.case.digest):
        draft = run.scratch / token()
        index = split(parts.source, parts.samples, parts.cpu, draft) | {"case": parts.case.digest}
        write_json(draft / INDEX, index, indent=2)
        parts.hand_over(draft, "parts", last=INDEX)
    if index["fault"]:
        run.say(index["fault"])
    tunable = [row for row in index["parts"] if row["tunable"]]
    kept = f" Your edits to {', '.join(parts.edited)} are kept." if parts.edited else ""
    run.say(
        f"{parts.folder} has {len(index['parts'])} parts. {len(tunable)} are tunable, with "
        f"{len({row['same_as'] for row in tunable})} structure(s) among them.{kept}"
    )
    write_text(Path(done), "")
