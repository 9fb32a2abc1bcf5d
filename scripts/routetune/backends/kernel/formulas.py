"""Arithmetic over named sizes, such as `(width + 3) // 4`."""

import ast
from collections.abc import Mapping

from simpleeval import InvalidExpression, SimpleEval

from routetune.errors import ConfigError, nearest

Values = Mapping[str, float]
_FUNCTIONS = {"min": min, "max": max}
_NODES = (ast.BinOp, ast.UnaryOp, ast.Call, ast.Name, ast.Load, ast.Constant, ast.USub)
_OPERATORS = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod)


class Formula:
    def __init__(self, text: object, place: str) -> None:
        """`place` is where the config has it."""
        self._text, self._place = str(text).strip(), place
        fault = ConfigError(
            f"{place}: '{self._text}' is no formula, such as (width + 3) // 4. It may hold "
            "numbers, names, + - * / // %, min and max."
        )
        try:
            self._tree = ast.parse(self._text, mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise fault from error
        nodes = list(ast.walk(self._tree))
        constants = (node.value for node in nodes if isinstance(node, ast.Constant))
        if not all(isinstance(node, _NODES + _OPERATORS) for node in nodes) or not all(
            isinstance(constant, int | float) for constant in constants
        ):
            raise fault
        self.names = {node.id for node in nodes if isinstance(node, ast.Name)} - set(_FUNCTIONS)

    def number(self, values: Values) -> float:
        for name in sorted(self.names - set(values)):
            raise ConfigError(
                f"{self._place}: nothing gives '{name}' a number. Give an array that has this "
                f"dimension a file or an entry in shapes, or add a scalar of that name. "
                + (nearest(name, values) if values else "")
            )
        evaluator = SimpleEval(names=dict(values), functions=_FUNCTIONS)
        try:
            number: float = evaluator.eval(self._text, previously_parsed=self._tree)
        except (InvalidExpression, ArithmeticError, TypeError) as error:
            raise ConfigError(f"{self._place}: '{self._text}' fails: {error}") from error
        if not isinstance(number, int | float):
            raise ConfigError(f"{self._place}: '{self._text}' is no number.")
        return number

    def size(self, values: Values) -> int:
        number = self.number(values)
        if not 1 <= number < 2**63 or number != int(number):
            raise ConfigError(
                f"{self._place}: '{self._text}' is {number}, and a size is a whole number from 1."
            )
        return int(number)

    def written(self, texts: Mapping[str, object]) -> str:
        """The formula in brackets, with a text in the place of each name."""
        tree = ast.parse(self._text, mode="eval")
        for node in ast.walk(tree):
            if isinstance(node, ast.Name) and node.id in self.names:
                node.id = f"({texts[node.id]})"
        return f"({ast.unparse(tree)})"
