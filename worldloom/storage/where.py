"""The `where` filter: a condition on columns, written as in Python, and never executed."""

import ast
import functools
import operator
from itertools import pairwise
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from worldloom.core.errors import InputError, suggest
from worldloom.storage.tables import TABLES

_EXAMPLE = "measures.overlap >= 0.3 and kind in ['locate', 'hindsight']"
_COMPARISONS = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


class Where:
    """A comparison with a null, or with a measure that a row lacks, does not hold."""

    def __init__(self, text: str, table: str) -> None:
        self.text, self._schema = text, TABLES[table]
        self.columns: set[str] = set()  # that it reads
        try:
            self.expression = self._condition(ast.parse(text.strip(), mode="eval").body)
            self._schema.empty_table().filter(self.expression)  # which checks the types
            if not self.columns:
                raise self._refusal("it names no column")
        except (pa.ArrowException, OverflowError) as error:
            raise self._refusal(f"it compares values of different types ({error})") from error
        except (SyntaxError, ValueError, TypeError, AttributeError, RecursionError) as error:
            raise self._refusal(f"write a condition such as: {_EXAMPLE}") from error

    def _condition(self, node: ast.expr) -> pc.Expression:
        match node:
            case ast.BoolOp(op, parts):
                join = operator.and_ if isinstance(op, ast.And) else operator.or_
                return functools.reduce(join, map(self._condition, parts))
            case ast.UnaryOp(ast.Not(), part):
                return ~self._condition(part)
            case ast.Compare(first, relations, others):
                pairs = zip(relations, pairwise([first, *others]), strict=True)
                tests = (self._comparison(relation, *sides) for relation, sides in pairs)
                return functools.reduce(operator.and_, tests)
        return self._comparison(ast.Eq(), node, ast.Constant(True))

    def _comparison(self, relation: ast.cmpop, left: ast.expr, right: ast.expr) -> pc.Expression:
        one, other = self._value(left), self._value(right)
        if isinstance(relation, ast.In | ast.NotIn):
            if not isinstance(other, list | tuple | set):
                raise TypeError(other)
            test = one.isin([*other])
            return test if isinstance(relation, ast.In) else ~test
        if other is None:
            return one.is_null() if isinstance(relation, ast.Is | ast.Eq) else one.is_valid()
        if type(relation) not in _COMPARISONS:
            raise TypeError(relation)
        one = one if isinstance(one, pc.Expression) else pc.scalar(one)
        return pc.coalesce(_COMPARISONS[type(relation)](one, other), pc.scalar(False))

    def _value(self, node: ast.expr) -> Any:
        match node:
            case ast.Name("true" | "false" as word):
                return word == "true"
            case ast.Name(column):
                return self._column(column)
            case ast.Attribute(ast.Name(column), key) | ast.Subscript(
                ast.Name(column), ast.Constant(str(key))
            ):
                return pc.map_lookup(self._column(column), pa.scalar(key), "first")
        return ast.literal_eval(node)

    def _column(self, name: str) -> pc.Expression:
        if name not in self._schema.names:
            hint = suggest(name, self._schema.names)
            raise self._refusal(f"there is no column '{name}', and text needs quotes; {hint}")
        self.columns.add(name)
        return pc.field(name)

    def _refusal(self, problem: str) -> InputError:
        return InputError(f"where `{self.text}`: {problem}")
