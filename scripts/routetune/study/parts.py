"""A study's folder of parts. Users may edit it, so edits are used and never overwritten."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from routetune.errors import ConfigError
from routetune.files import digests_of, file_digest, remove_folder, token
from routetune.model import tensors
from routetune.model.case import Case
from routetune.model.parts.folder import edited, merge, read_index, split
from routetune.model.parts.running import Cpu
from routetune.model.prepare import prepare_case
from routetune.model.source import read_model
from routetune.model.tensors import Tensors
from routetune.study.results import study_files
from routetune.study.room import files_of
from routetune.study.study import Study

_MOST_SAMPLES = 16


class Parts:
    def __init__(self, study: Study, scratch: Path) -> None:
        if study.settings.model is None:
            raise ConfigError("Only an ONNX file, named by the model key, can be split or merged.")
        self._study, self.folder = study, study.home / "parts"
        self.scratch = scratch
        self.index = read_index(self.folder)
        self.edited = edited(self.folder, self.index) if self.index else []
        if self.edited and not self.current:
            raise ConfigError(
                f"{self.folder / self.edited[0]} is edited, but it is a part of another model than "
                f"{study.settings.model} is now. Move {self.folder} away, or set another name."
            )

    @cached_property
    def source(self) -> list[Path]:
        return read_model(str(self._study.settings.model))[1]

    @cached_property
    def current(self) -> bool:
        return bool(self.index and self.index["source"] == list(map(file_digest, self.source)))

    @property
    def files(self) -> list[Path]:
        rows = self.index["parts"] if self.index else []
        return [self.folder / name for row in rows for name in row["sha256"]]

    @cached_property
    def case(self) -> Case:
        (folder := self.scratch / "parts").mkdir(exist_ok=True)
        return prepare_case(self._study.settings, folder)[0]

    @cached_property
    def samples(self) -> list[Tensors]:
        return [tensors.load(Path(path)) for path in self.case.samples[:_MOST_SAMPLES]]

    @cached_property
    def cpu(self) -> Cpu:
        settings = self._study.settings
        plugins = settings.plugins if not self._study.request.needs_gpu else ()
        return Cpu(
            self.scratch,
            [str(Path(p).expanduser()) for p in plugins],
            settings.threads,
        )

    def merge(self, path: Path) -> list[Path]:
        assert self.index, "the rules split first"
        return merge(self.folder, self.index, path)

    def hand_over(self, draft: Path, under: str, last: str) -> None:
        """Puts a draft's files in a folder of the study. `last` is there only while all are."""
        paths = sorted(filter(Path.is_file, draft.rglob("*")), key=lambda p: p == draft / last)
        files = files_of(self._study, also_read=self.case.sources)
        new = {f"{under}/{path.relative_to(draft)}": path for path in paths}
        files.replace(new, stale=files.names(under))
        remove_folder(draft)

    def claim_earlier_merge(self) -> None:
        """One without a receipt is ours if the parts give the same bytes, edited or as split."""
        files = study_files(self._study.home)
        merged = files.folder / "merged"
        if files.names("merged") or not (merged / "model.onnx").is_file():
            return
        for index in (self.index, None) if self.index else (None,):
            draft = self.scratch / token()
            folder = self.folder if index else draft / "parts"
            index = index or split(self.source, self.samples, self.cpu, folder)
            merge(folder, index, draft / "merged/model.onnx")
            made = {path.name: file_digest(path) for path in draft.glob("merged/*")}
            remove_folder(draft)
            if list(digests_of(merged / name for name in made).values()) == list(made.values()):
                for name in made:
                    files.claim(f"merged/{name}")
                return


@contextmanager
def parts_of(study: Study) -> Iterator[Parts]:
    """With a scratch folder apart from the study's, whose `prepare` may run at the same time."""
    remove_folder(scratch := study.folder.scratch.with_name("parts-scratch"))
    scratch.mkdir()
    try:
        yield Parts(study, scratch)
    finally:
        remove_folder(scratch)
