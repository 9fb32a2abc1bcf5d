"""Conditions on knob values, such as `not (-a == on and -b == on)` or `-x * -y <= 1024`."""

import ast
import re
from collections.abc import Mapping, Sequence
from itertools import pairwise

from simpleeval import InvalidExpression, SimpleEval

from routetune.errors import ExpressionError, nearest
from routetune.space.knobs import Knobs
from routetune.space.space import Space

# Quoted text, or a dash that starts a word and so is no subtraction.
_KNOB = re.compile(r"""("[^"]*"|'[^']*')|(?<![\w)\]])-[A-Za-z_][\w:.]*""")
_NO_NUMBER = re.compile(r"""("[^"]*"|'[^']*')|(?<![\w.])[0-9]+(?![eE][0-9+-])[A-Za-z]\w*""")  # 7bit
_FAILURES = (InvalidExpression, ArithmeticError, LookupError, RecursionError, TypeError, ValueError)


class Constraints:
    """Called with a route's values, says whether all the conditions hold."""

    def __init__(self, texts: Sequence[str], knobs: Knobs, space: Space) -> None:
        self._knobs = knobs
        self._listed = {term.name: term.values for term in space.terms}
        self._variables: dict[str, str] = {}  # by knob
        self._words: dict[str, str] = {}  # values that are written without quotes
        self._evaluator = SimpleEval(functions={"min": min, "max": max, "abs": abs})
        self._evaluator.nodes[ast.List] = self._evaluator.nodes[ast.Tuple] = self._items
        self._conditions = [(text, self._parse(text)) for text in texts]

    def __call__(self, values: Mapping[str, str]) -> bool:
        return self.broken(values) is None

    def broken(self, values: Mapping[str, str]) -> str | None:
        """The first condition that does not hold."""
        self._evaluator.names = self._words | {
            variable: _typed(values.get(knob, self._knobs[knob].default))
            for knob, variable in self._variables.items()
        }
        for text, tree in self._conditions:
            try:
                holds = self._evaluator.eval(text, previously_parsed=tree)
            except _FAILURES as error:
                raise ExpressionError(f"The constraint '{text}' fails: {error}") from error
            if not isinstance(holds, bool):
                raise ExpressionError(f"The constraint '{text}' is no comparison, like -a == on.")
            if not holds:
                return text
        return None

    def _parse(self, text: str) -> ast.AST:
        named: dict[str, str] = {}

        def variable(match: re.Match[str]) -> str:
            if match[1]:
                return match[1]
            if match[0] not in self._knobs:
                hint = nearest(match[0], self._knobs)
                raise ExpressionError(f"Unknown knob '{match[0]}' in a constraint. {hint}")
            name = self._variables.setdefault(match[0], f"_{len(self._variables)}")
            named[name] = match[0]
            return name

        source = _KNOB.sub(variable, " ".join(text.split()))
        try:
            tree = ast.parse(_NO_NUMBER.sub(lambda m: m[1] or repr(m[0]), source), mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise ExpressionError(
                f"The constraint '{text}' does not parse. An example: not (-a == on and -b > 1)"
            ) from error
        for node in ast.walk(tree):
            self._check_use(node, named, text)
        values = {value for knob in named.values() for value in self._values_of(knob)}
        for node in ast.walk(tree):
            if isinstance(node, ast.Name) and node.id not in (*named, *self._evaluator.functions):
                self._words[node.id] = self._checked(node.id, values, text)
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                node.value = _typed(self._checked(node.value, values, text))
        return tree

    def _check_use(self, node: ast.AST, named: Mapping[str, str], text: str) -> None:
        """Refuses what Python would take, but would then be always true or always false."""

        def knob_of(operand: ast.AST) -> str | None:
            return named.get(operand.id) if isinstance(operand, ast.Name) else None

        if isinstance(node, ast.BoolOp | ast.UnaryOp) and not isinstance(node.op, ast.USub):
            for bare in filter(None, map(knob_of, ast.iter_child_nodes(node))):
                raise ExpressionError(f"In '{text}', compare {bare} with a value, as in -a == on.")
        if not isinstance(node, ast.Compare):
            return
        for test, sides in zip(node.ops, pairwise([node.left, *node.comparators]), strict=True):
            if isinstance(test, ast.Eq | ast.NotEq | ast.In | ast.NotIn):
                for one, other in (sides, sides[::-1]):
                    if knob := knob_of(one):
                        for item in getattr(other, "elts", [other]):
                            if isinstance(item, ast.Constant):
                                self._knobs[knob].checked(str(item.value))
                            elif isinstance(item, ast.Name) and not knob_of(item):
                                self._knobs[knob].checked(item.id)

    def _values_of(self, name: str) -> set[str]:
        knob = self._knobs[name]
        return {knob.default, *(knob.values or ()), *self._listed.get(name, ())}

    @staticmethod
    def _checked(value: str, values: set[str], text: str) -> str:
        if value not in values:
            hint = nearest(value, sorted(values))
            raise ExpressionError(f"No knob of '{text}' takes the value '{value}'. {hint}")
        return value

    def _items(self, node: ast.List | ast.Tuple) -> list[object]:
        return [self._evaluator.eval("", previously_parsed=item) for item in node.elts]


def _typed(value: str) -> int | str:
    return int(value) if re.fullmatch(r"-?[0-9]{1,19}", value) else value
