"""From a formula's text to its graph. Python's parser reads the text, and nothing runs it."""

import ast
import math
import operator
from collections.abc import Callable, Iterable
from difflib import get_close_matches
from functools import cache
from inspect import Parameter, signature
from typing import Any

from pynn._util.errors import InputError, InputTypeError
from pynn.data.features.functions import CALENDAR, FUNCTIONS
from pynn.data.features.graph import Node, as_node, column

LONGEST_FORMULA = 2_000
DEEPEST_FORMULA = 100
LONGEST_PERIOD = 100_000
OPERATORS: dict[type[ast.AST], Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}


def parse(formula: str) -> Node:
    if not isinstance(formula, str):
        raise InputTypeError(f"a formula must be text, such as 'rsi(close, 14)', not {formula!r}")
    if len(formula) > LONGEST_FORMULA:
        raise InputError(
            f"the formula {formula[:30]!r}... has {len(formula):,} characters, and the limit is "
            f"{LONGEST_FORMULA:,}"
        )
    return _Parser(formula).parse()


def suggestion(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name."""
    lowered = {str(each).lower(): each for each in known}
    close = get_close_matches(name.lower(), lowered, 1)
    return f"; did you mean {lowered[close[0]]!r}?" if close else ""


@cache
def _parameters(name: str) -> list[Parameter]:
    every = signature(FUNCTIONS[name]).parameters.values()
    return [parameter for parameter in every if parameter.default is parameter.empty]


class _Parser:
    def __init__(self, formula: str) -> None:
        self._formula = formula
        # One line with no indent, so that an offset is a place in the text.
        line = formula.replace("\n", " ").replace("\r", " ")
        self._text = line.lstrip()
        self._indent = len(line) - len(self._text)

    def parse(self) -> Node:
        try:
            tree = ast.parse(self._text, mode="eval").body
        except SyntaxError as error:
            reason = f'{error.msg}; a column with an unusual name is written col("its name")'
            raise self._error((error.offset or len(self._text) + 1) - 1, reason) from None
        except ValueError, RecursionError, MemoryError:
            raise self._error(0, "it is nested too deeply, or is not text") from None
        return as_node(self._value(tree, 1))

    def _value(self, tree: ast.expr, depth: int) -> Node | float:
        if depth > DEEPEST_FORMULA:
            raise self._error(tree, f"it is nested more than {DEEPEST_FORMULA} deep")
        match tree:
            case ast.Constant(value=int() | float() as number) if not isinstance(number, bool):
                return self._number(tree, operator.add, number, 0.0)
            case ast.Name(id=name) if name in CALENDAR:
                return CALENDAR[name]
            case ast.Name():
                return column(self._spelling(tree))
            case ast.Attribute(value=ast.Name() as symbol, attr=name):
                return column(f"{self._spelling(symbol)}.{name}")
            case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
                value = self._value(operand, depth + 1)
                return -value if isinstance(sign, ast.USub) else value
            case ast.BinOp(left=left, op=kind, right=right) if type(kind) in OPERATORS:
                x, y = self._value(left, depth + 1), self._value(right, depth + 1)
                if isinstance(kind, ast.Div) and y == 0:
                    raise self._error(right, "it divides by zero")
                if isinstance(x, float) and isinstance(y, float):
                    return self._number(tree, OPERATORS[type(kind)], x, y)
                return as_node(OPERATORS[type(kind)](as_node(x), y))
            case ast.Call(func=ast.Name(id="col"), args=[ast.Constant(str() as name)], keywords=[]):
                return column(name)
            case ast.Call(func=ast.Name(id="col")):
                raise self._error(tree, 'col takes one name in quotes, as in col("pm2.5")')
            case ast.Call(func=ast.Name(id=name)):
                return self._call(name, tree, depth)
        raise self._error(
            tree,
            f"{self._spelling(tree)!r} is not allowed: a formula holds numbers, columns, "
            "+ - * / and calls such as lag(close, 1)",
        )

    def _call(self, name: str, call: ast.Call, depth: int) -> Node:
        if name in CALENDAR:
            raise self._error(call, f"{name} takes no brackets")
        if name not in FUNCTIONS:
            advice = suggestion(name, FUNCTIONS) or f"; there are {', '.join(sorted(FUNCTIONS))}"
            raise self._error(call, f"there is no function {name!r}{advice}")
        parameters = _parameters(name)
        names = [parameter.name for parameter in parameters]
        usage = f"{name}({', '.join(names)})"
        given = dict(zip(names, call.args, strict=False))
        given |= {str(keyword.arg): keyword.value for keyword in call.keywords}
        if len(call.args) + len(call.keywords) != len(names) or set(given) != set(names):
            raise self._error(call, f"the arguments do not fit {usage}")
        arguments: list[Node | int] = []
        for parameter in parameters:
            value = self._value(tree := given[parameter.name], depth + 1)
            if parameter.annotation is not int:
                arguments.append(as_node(value))
            elif isinstance(value, float) and value.is_integer() and 1 <= value <= LONGEST_PERIOD:
                arguments.append(int(value))
            else:
                ahead = ": no formula can look ahead" * (isinstance(value, float) and value < 0)
                limits = f"a whole number from 1 to {LONGEST_PERIOD:,}"
                raise self._error(tree, f"in {usage}, {parameter.name} must be {limits}{ahead}")
        try:
            return FUNCTIONS[name](*arguments)
        except InputError as error:
            raise self._error(call, f"in {usage}, {error}") from None

    def _number(self, tree: ast.expr, make: Callable[..., float], x: float, y: float) -> float:
        try:
            if math.isfinite(result := make(x, y)):
                return result
        except OverflowError:
            pass
        raise self._error(tree, "the number is too large")

    def _spelling(self, tree: ast.expr) -> str:
        """As it was written: Python's parser would turn a name's µ into μ."""
        return self._text.encode()[tree.col_offset : tree.end_col_offset].decode()

    def _error(self, where: ast.expr | int, reason: str) -> InputError:
        if not isinstance(where, int):
            where = len(self._text.encode()[: where.col_offset].decode())
        place = self._indent + where + 1
        return InputError(f"in the formula {self._formula!r}, at character {place}: {reason}")
