"""Writes the model's parts, each with the inputs that the samples give it."""

from routetune.files import token, write_json
from routetune.model.parts.folder import INDEX, split
from routetune.study.parts import parts_of
from routetune.study.study import Study


def main(study: Study) -> None:
    with parts_of(study) as parts:
        parts.claim_earlier_merge()
        index = parts.index
        if index is None or not (parts.edited or index.get("case") == parts.case.digest):
            draft = parts.scratch / token()
            index = split(parts.source, parts.samples, parts.cpu, draft)
            index["case"] = parts.case.digest
            write_json(draft / INDEX, index, indent=2)
            parts.hand_over(draft, "parts", last=INDEX)
    if index["fault"]:
        study.say(index["fault"])
    tunable = [row for row in index["parts"] if row["tunable"]]
    kept = f" Your edits to {', '.join(parts.edited)} are kept." if parts.edited else ""
    study.say(
        f"{parts.folder} has {len(index['parts'])} parts. {len(tunable)} are tunable, with "
        f"{len({row['same_as'] for row in tunable})} structure(s) among them.{kept}"
    )
