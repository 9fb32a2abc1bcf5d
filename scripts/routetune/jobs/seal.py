"""Notes what some results rest on, so that the next run can tell if it has anything to do."""

from collections.abc import Iterable
from pathlib import Path

from routetune.files import Json, file_digest, file_stamp, read_json_if_whole, write_json


def write_seal(path: Path, terms: object, stamps: Json, outputs: Iterable[Path]) -> None:
    """Snakemake touches a rule's outputs after it, so those go by their content."""
    digests = {str(output): file_digest(output) for output in outputs}
    write_json(path, {"terms": terms, "stamps": stamps, "digests": digests})


def terms_of(path: Path) -> object:
    return (read_json_if_whole(path) or {}).get("terms")


def is_intact(path: Path) -> bool:
    """Whether the files are as they were."""
    if (seal := read_json_if_whole(path)) is None:
        return False
    return all(file_stamp(Path(name)) == stamp for name, stamp in seal["stamps"].items()) and all(
        Path(name).is_file() and file_digest(Path(name)) == content
        for name, content in seal["digests"].items()
    )
