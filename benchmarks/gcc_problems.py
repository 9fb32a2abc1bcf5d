"""GCC's optimizer switches as a tuning problem, on C libraries from Debian's packages.

The time of a route is the number of instructions that valgrind counts, over that of plain -O2.
Packages and measurements are kept in the user's cache folder.
"""

import hashlib
import os
import re
import subprocess
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.search_problems import Landscape, Values
from tests.knobs import space_of

TOOLS = ("gcc", "valgrind", "apt-get", "dpkg-deb")
NOISE = 0.01
DRIVERS = Path(__file__).parent / "programs"
# The package of each program. All but `enough` are libraries, and have a driver.
PROGRAMS = {
    "enough": "zlib1g-dev",
    "jsmn": "libjsmn-dev",
    "perlin": "libstb-dev",
    "qoi": "libqoi-dev",
    "components": "libstb-dev",
    "dxt": "libstb-dev",
    "rect_pack": "libstb-dev",
}
_ENOUGH, _ENOUGH_ARGUMENTS = "usr/share/doc/zlib1g-dev/examples/enough.c", ["34", "6", "10"]
_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "routetune-benchmarks"
_LONGEST_S = 120


@cache
def program(name: str) -> Landscape:
    """Nobody knows the optimum, so `optimum_ms` is the default route's time."""
    listing = _output("gcc", "-O2", "-Q", "--help=optimizers")
    found = re.findall(r"^ +(-[fg][\w-]+)\s+\[(enabled|disabled)\]", listing, re.MULTILINE)
    defaults = {flag: "on" if state == "enabled" else "off" for flag, state in found}
    compiler = _Compiler(name)

    def true_ms(values: Values) -> float | None:
        changed = sorted(flag for flag, value in values.items() if value != defaults[flag])
        flags = [flag if values[flag] == "on" else f"{flag[:2]}no-{flag[2:]}" for flag in changed]
        (count, output), (plain, expected) = compiler.result(flags), compiler.result([])
        return count / plain if count and output == expected else None

    space = space_of({flag: (["off", "on"], default) for flag, default in defaults.items()})
    return Landscape(space, true_ms, 1.0, NOISE)


class _Compiler:
    """Builds a set of flags once, and runs an object file once, whichever flags made it."""

    def __init__(self, name: str) -> None:
        root = _unpacked(PROGRAMS[name])
        source = root / _ENOUGH if name == "enough" else DRIVERS / f"{name}.c"
        self._arguments = _ENOUGH_ARGUMENTS if name == "enough" else []
        self._gcc = ["gcc", "-O2", "-w", "-pipe", f"-I{root}/usr/include", str(source)]
        text = _output(*self._gcc, "-E", "-P") + _output("gcc", "--version")
        self._file = _CACHE / f"{name}-{_digest((text + str(self._arguments)).encode())}.tsv"
        lines = self._file.read_text().splitlines() if self._file.exists() else []
        rows = (line.split("\t") for line in lines)
        self.known = {key: (int(count), output) for key, count, output in rows}

    def result(self, flags: list[str]) -> tuple[int, str]:
        """The instructions and a digest of the output. A failure has no instructions."""
        key = " ".join(["-O2", *flags])
        if key not in self.known:
            with TemporaryDirectory() as folder:
                try:
                    self._keep(key, self._build(flags, Path(folder)))
                except (subprocess.CalledProcessError, subprocess.TimeoutExpired):
                    self._keep(key, (0, ""))
        return self.known[key]

    def _build(self, flags: list[str], folder: Path) -> tuple[int, str]:
        _output(*self._gcc, *flags, "-c", "-o", "a.o", folder=folder)
        if (key := _digest((folder / "a.o").read_bytes())) not in self.known:
            _output("gcc", "-static", "-s", "a.o", "-lm", folder=folder)
            # The environment is emptied, since the C library's start takes longer in a larger one.
            counter = ["valgrind", "--tool=exp-bbv", "--instr-count-only=yes", "--log-file=log"]
            output = _output("env", "-i", *counter, "./a.out", *self._arguments, folder=folder)
            count = re.findall(r"Total instructions: (\d+)", (folder / "log").read_text())[0]
            self._keep(key, (int(count), _digest(output.encode())))
        return self.known[key]

    def _keep(self, key: str, result: tuple[int, str]) -> None:
        self.known[key] = result
        with self._file.open("a") as file:
            print(key, *result, sep="\t", file=file)


def _unpacked(package: str) -> Path:
    if not (root := _CACHE / package).exists():
        _CACHE.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=_CACHE) as folder:
            _output("apt-get", "download", package, folder=Path(folder))
            _output("dpkg-deb", "-x", str(next(Path(folder).glob("*.deb"))), f"{folder}/root")
            Path(folder, "root").rename(root)
    return root


def _output(*command: str, folder: Path | None = None) -> str:
    done = subprocess.run(command, cwd=folder, capture_output=True, check=True, timeout=_LONGEST_S)
    return done.stdout.decode(errors="replace")


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
