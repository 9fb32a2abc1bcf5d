"""Parses trtexec's syntax for a space of routes: `-a=[on|off] -b=2`."""

import re
from collections import Counter
from dataclasses import dataclass

from routetune.errors import ExpressionError, nearest
from routetune.space.knobs import Knob, Knobs

_COMMENT = re.compile(r"#[^\r\n]*")
_TOKEN = re.compile(r"(?:\[[^\[\]]*\]|\S)+")  # white space inside brackets does not separate
_LIST = re.compile(r"\[([^\[\]]*)\]")


@dataclass(frozen=True)
class Term:
    """One knob of an expression."""

    knob: Knob
    values: tuple[str, ...]
    fixed: bool

    @property
    def name(self) -> str:
        return self.knob.name

    @property
    def baseline(self) -> str:
        """As in trtexec, a knob that varies starts from its default, listed or not."""
        return self.values[0] if self.fixed else self.knob.default

    @property
    def alternatives(self) -> tuple[str, ...]:
        return tuple(value for value in self.values if value != self.baseline)


def without_comments(expression: str) -> str:
    return _COMMENT.sub("", expression.removeprefix("\ufeff"))


def parse_terms(expression: str, knobs: Knobs) -> tuple[Term, ...]:
    terms: dict[str, Term] = {}
    for token in _TOKEN.findall(without_comments(expression)):
        term = _term(token, knobs)
        if term.name in terms:
            raise ExpressionError(f"{term.name} is given twice. List its values once.")
        terms[term.name] = term
    if not terms:
        raise ExpressionError("The expression names no knob. An example: -a=[on|off] -b=2")
    return tuple(terms.values())


def _term(token: str, knobs: Knobs) -> Term:
    name, equals, form = token.partition("=")
    if not equals:
        raise ExpressionError(
            f"'{token}' has no '='. Write -knob=value or -knob=[a|b], with no space around '='."
        )
    if name not in knobs:
        raise ExpressionError(f"Unknown knob '{name}'. {nearest(name, knobs)}")
    knob = knobs[name]
    if "[" not in form and "]" not in form:
        return Term(knob, (knob.checked(form),), fixed=True)
    listed = _LIST.fullmatch(form)
    if listed is None:
        raise ExpressionError(f"'{token}' needs one pair of brackets around all of its values.")
    texts = [text.strip() for text in listed[1].split("|") if text.strip()]
    if not texts:
        raise ExpressionError(f"'{token}' lists no value.")
    if "..." in texts:
        raise ExpressionError(f"'{token}' has no end. List each value to try.")
    values = tuple(knob.checked(text) for text in texts)
    value, times = Counter(values).most_common(1)[0]
    if times > 1:
        raise ExpressionError(f"'{token}' lists '{value}' twice.")
    return Term(knob, values, fixed=False)
