"""Keeps a study's variants for the length of a run. Finding one does not import onnx."""

import os
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from routetune.config import Settings
from routetune.files import digest, made_once, read_json, remove_folder, write_json
from routetune.model.case import Case
from routetune.model.precision.target import Target
from routetune.model.reference import write_references
from routetune.model.tensors import Infer
from routetune.model.unoptimized import Unoptimized
from routetune.space.precision import KEEP, Layout, Sensitivities

if TYPE_CHECKING:
    from routetune.model.variants import Variants

_KEPT, _READ_WITHIN = 4, 120  # a build reads its model in the first so many seconds


class Derived:
    def __init__(
        self, case: Case, layout: Layout, target: Target, scratch: Path, settings: Settings
    ) -> None:
        self._case, self.layout, self._target = case, layout, target
        self._scratch, self._settings = scratch, settings

    def lowered(self, case: Case, route: Mapping[str, str]) -> Case:
        choices = self.layout.choices(route)
        if set(choices.values()) <= {KEEP}:
            return case
        name = f"lowered-{digest([case.model, choices, self.layout.placements(route)])}"
        lowered = self._once(name, lambda folder: self._variants.lowered(case, route, folder))
        self._drop_idle()
        return lowered

    def write_lowered(self, route: Mapping[str, str], path: Path) -> list[Path]:
        return self._variants.write_lowered(self._case, route, path)

    def part(self, number: int) -> Case:
        """Its references are stored beside it."""

        def make(folder: Path) -> Case:
            part = self._variants.part(number, folder)
            self.write_references(part.within(folder), folder)
            return part

        return self._once(f"part-{number}", make)

    def write_references(self, case: Case, folder: Path) -> str:
        return write_references(case, self._settings, folder, self.unoptimized(case))

    def unoptimized(self, case: Case) -> Unoptimized:
        return Unoptimized(case, self._settings.threads, self._target.runtime_plugins)

    def nudged(self) -> Infer:
        return self._variants.nudged()

    def sensitivities(self) -> Sensitivities:
        return self._variants.sensitivities(self._settings.accuracy)

    def _once(self, name: str, make: Callable[[Path], Case]) -> Case:
        folder = self._scratch.absolute() / name
        with suppress(FileNotFoundError):
            os.utime(folder)
        made_once(folder, lambda draft: write_json(draft / "case.json", asdict(make(draft))))
        return Case(**read_json(folder / "case.json")).within(folder)

    def _drop_idle(self) -> None:
        """Each is a copy of the model, and a sweep may make hundreds."""
        with suppress(FileNotFoundError):  # another job is doing the same
            used = sorted((path.stat().st_mtime, path) for path in self._scratch.glob("lowered-*"))
            for when, path in used[:-_KEPT]:
                if time.time() - when > _READ_WITHIN:
                    remove_folder(path)

    @property
    def _variants(self) -> "Variants":
        from routetune.model.variants import Variants

        threads = self._settings.threads
        return Variants(self._case, self.layout, self._target, self._scratch, threads)
