"""Fills in the templates, and writes the page as one file that fetches nothing."""

import base64
import hashlib
import json
from collections.abc import Sequence
from datetime import date
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from routetune.files import replacing
from routetune.report import caveats
from routetune.report.console import describe, describe_contest, support
from routetune.report.page.axis import Axis
from routetune.report.page.causes import causes
from routetune.report.page.effects import effects
from routetune.report.page.paths import Paths
from routetune.report.page.precision import precision
from routetune.report.page.scatter import progress, tradeoff
from routetune.report.page.study import Study
from routetune.report.page.subject import subject_of
from routetune.report.page.tables import finalists, listing
from routetune.report.records import Contest, Failure, Findings
from routetune.space.route import spell

_TEMPLATES = Path(__file__).with_name("templates")
_RUNS = ".runs"  # the studies' working files, among the results
_SECTIONS = (causes, effects, finalists, listing, precision, progress, tradeoff)


def write_page(
    path: Path,
    published: Sequence[Findings],
    failures: Sequence[Failure],
    results: Path,
    contests: Sequence[Contest] = (),
) -> None:
    paths = Paths()
    studies = [_study(one, paths, results) for one in published]
    ends = [end for study in studies for end in study.summary["speedup_interval"]]
    script = _asset("trials.js", "page.js")
    template = _environment(paths).get_template("page.html")
    page = template.render(
        studies=studies,
        contests=[(contest, describe_contest(contest).splitlines()[0]) for contest in contests],
        errors={failure["name"]: failure["error"] for failure in failures},
        speedups=Axis.around([1, *ends]),
        style=_asset("page.css", "charts.css", "media.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        today=date.today(),
    )
    with replacing(path) as temporary:
        temporary.write_text(page, encoding="utf-8", errors="backslashreplace")


def _study(published: Findings, paths: Paths, results: Path) -> Study:
    """Hides paths before any text is cut short, except those of files that the page reads."""
    read = {"engine": published["study"]["engine"], "policy": published["study"]["policy"]}
    summary = paths.hidden(published["study"]) | read
    folder = results / published["study"]["name"]
    subject = subject_of(results / _RUNS / published["study"]["name"])
    return Study(summary, paths.hidden(published["trials"]), folder, published["loading"], subject)


def _environment(paths: Paths) -> Environment:
    environment = Environment(
        finalize=paths.hidden,  # whatever a template prints, wherever it has it from
        loader=FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.globals |= {section.__name__: section for section in _SECTIONS}
    environment.globals |= {
        "caveats": caveats,
        "support": support,
        "sentence": lambda study: describe(study.summary).splitlines()[0],
    }
    environment.filters |= {"figure": _figure, "counted": _counted, "spell": spell}
    environment.filters |= {
        "setting": lambda value: _setting(paths.hidden(value)),
        "shape": lambda sizes: "x".join(map(str, sizes)) or "scalar",
    }
    return environment


def _asset(*names: str) -> Markup:
    return Markup("".join((_TEMPLATES / name).read_text(encoding="utf-8") for name in names))


def _setting(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _figure(value: float, digits: int = 4) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.{digits}g}"


def _counted(count: int, one: str, several: str = "") -> str:
    return f"{count:,} {one if count == 1 else several or one + 's'}"
