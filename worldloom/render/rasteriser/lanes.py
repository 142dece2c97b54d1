"""Sixteen numbers at a time, as a Numba type.

LLVM does not vectorise gathers and masked loops on its own, so the kernels say it outright. It maps
these lanes onto whatever the processor has: one AVX-512 register, two of AVX2, four of NEON.
Operators work lane by lane, and a plain number stands for sixteen of itself.

A *table* is a C-contiguous array read as rows of sixteen. Nothing here checks bounds, and what
handles lanes works only inside compiled code.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numba
import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numpy.typing import DTypeLike

from worldloom.core.util.compiled import compiled

LANES = 16

Floats: TypeAlias = Any  # float32 lanes
Ints: TypeAlias = Any  # int32 lanes
Mask: TypeAlias = Any  # boolean lanes

# Kernels allocate nothing, so they can do without reference counts, which cost more than the work.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
kernel = compiled(nogil=True, **_OPTIONS)
inlined = numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)


def table(*shape: int, dtype: DTypeLike = np.float32) -> np.ndarray:
    """An uninitialised (*shape, 16) array whose rows each fill one cache line."""
    size = math.prod(shape) * LANES
    spare = np.empty(size + LANES, dtype)
    skip = -spare.ctypes.data % 64 // spare.itemsize
    return spare[skip : skip + size].reshape(*shape, LANES)


def read_only(array: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """A user's array in the one form that a kernel is compiled for, whatever its flags were."""
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view


class _Lanes(types.Type):
    def __init__(self, scalar: types.Type) -> None:
        super().__init__(f"lanes({scalar})")
        self.scalar = scalar


@extending.register_model(_Lanes)
class _LanesModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        element = manager.lookup(lanes.scalar).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, LANES))


_FLOATS, _INTS, _MASK = _Lanes(types.float32), _Lanes(types.int32), _Lanes(types.boolean)
_INT = ir.IntType(32)


def _constant(values: Any) -> ir.Constant:
    values = list(values)
    return ir.Constant(ir.VectorType(_INT, len(values)), values)


def _spread(context: Any, builder: Any, value: Any, given: types.Type, wanted: _Lanes) -> Any:
    if given == wanted:
        return value
    empty = context.get_value_type(wanted)(ir.Undefined)
    first = builder.insert_element(
        empty, context.cast(builder, value, given, wanted.scalar), _INT(0)
    )
    return builder.shuffle_vector(first, empty, _constant([0] * LANES))


def _common(*operands: types.Type) -> _Lanes | None:
    kinds = {operand for operand in operands if isinstance(operand, _Lanes)}
    return kinds.pop() if len(kinds) == 1 else None


def _llvm(builder: Any, name: str, result: ir.Type, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def _binary(
    function: Callable, emit: Callable, result: _Lanes | None = None, *, in_place: Any = None
) -> None:
    """Teach Numba `function(a, b)`, given `emit(builder, is_float, a, b)`."""

    def result_type(a: types.Type, b: types.Type) -> _Lanes | None:
        lanes = _common(a, b)
        return None if lanes is None else result or lanes

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = _common(*signature.args)
        assert lanes is not None
        pairs = zip(values, signature.args, strict=True)
        spread = [_spread(context, builder, value, given, lanes) for value, given in pairs]
        return emit(builder, lanes == _FLOATS, *spread)

    for name in filter(None, (function, in_place)):
        extending.type_callable(name)(lambda _: result_type)
        extending.lower_builtin(name, _Lanes, _Lanes)(lower)
        for scalar in (types.Float, types.Integer):
            extending.lower_builtin(name, _Lanes, scalar)(lower)
            extending.lower_builtin(name, scalar, _Lanes)(lower)


def _instruction(for_floats: str, for_ints: str) -> Callable:
    def emit(builder: Any, is_float: bool, a: Any, b: Any) -> Any:
        return getattr(builder, for_floats if is_float else for_ints)(a, b)

    return emit


def _comparison(sign: str) -> Callable:
    def emit(builder: Any, is_float: bool, a: Any, b: Any) -> Any:
        return (builder.fcmp_ordered if is_float else builder.icmp_signed)(sign, a, b)

    return emit


def _choice(sign: str) -> Callable:
    """`min` or `max`. Either gives its second argument where the first is NaN."""

    def emit(builder: Any, is_float: bool, a: Any, b: Any) -> Any:
        return builder.select(_comparison(sign)(builder, is_float, a, b), a, b)

    return emit


_binary(operator.add, _instruction("fadd", "add"), in_place=operator.iadd)
_binary(operator.sub, _instruction("fsub", "sub"))
_binary(operator.mul, _instruction("fmul", "mul"), in_place=operator.imul)
_binary(operator.truediv, _instruction("fdiv", "sdiv"))
_binary(operator.and_, _instruction("and_", "and_"), in_place=operator.iand)
_binary(operator.or_, _instruction("or_", "or_"), in_place=operator.ior)
_binary(operator.xor, _instruction("xor", "xor"), in_place=operator.ixor)
_binary(operator.lshift, _instruction("shl", "shl"))
_binary(operator.rshift, _instruction("lshr", "lshr"))
_binary(operator.lt, _comparison("<"), _MASK)
_binary(operator.le, _comparison("<="), _MASK)
_binary(operator.eq, _comparison("=="), _MASK)
_binary(operator.ge, _comparison(">="), _MASK)
_binary(operator.gt, _comparison(">"), _MASK)
_binary(min, _choice("<"))
_binary(max, _choice(">"))


def _unary(result: types.Type, emit: Callable) -> Any:
    """A function of one set of lanes, given `emit(builder, lanes)`."""

    @extending.intrinsic
    def function(_: Any, lanes: Any) -> Any:
        return result(lanes), lambda context, builder, signature, values: emit(builder, *values)

    return function


def _like(element: ir.Type) -> ir.VectorType:
    return ir.VectorType(element, LANES)


floor = _unary(_FLOATS, lambda builder, x: _llvm(builder, "llvm.floor.v16f32", x.type, x))
magnitude = _unary(_FLOATS, lambda builder, x: _llvm(builder, "llvm.fabs.v16f32", x.type, x))
to_ints = _unary(_INTS, lambda builder, x: builder.fptosi(x, _like(_INT)))
to_floats = _unary(_FLOATS, lambda builder, x: builder.sitofp(x, _like(ir.FloatType())))
float_bits = _unary(_INTS, lambda builder, x: builder.bitcast(x, _like(_INT)))
# A mask as an integer, with lane 0 in the lowest bit. It is 0 when no lane is set.
bits = _unary(
    types.int64,
    lambda builder, x: builder.zext(builder.bitcast(x, ir.IntType(LANES)), ir.IntType(64)),
)
lowest_bit = _unary(types.int64, lambda builder, x: builder.cttz(x, cgutils.true_bit))
count_bits = _unary(types.int64, lambda builder, x: builder.ctpop(x))


@extending.intrinsic
def lane_numbers(_: Any) -> Any:
    """0, 1, …, 15."""
    return _INTS(), lambda *_: _constant(range(LANES))


@extending.intrinsic
def spread(_: Any, number: Any) -> Any:
    """Sixteen of a number."""
    lanes = _FLOATS if isinstance(number, types.Float) else _INTS
    return lanes(number), lambda context, builder, _, values: _spread(
        context, builder, values[0], number, lanes
    )


@extending.intrinsic
def where(_: Any, mask: Any, yes: Any, no: Any) -> Any:
    lanes = _common(yes, no)
    assert lanes is not None

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.select(
            values[0],
            _spread(context, builder, values[1], yes, lanes),
            _spread(context, builder, values[2], no, lanes),
        )

    return lanes(mask, yes, no), emit


@extending.intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c. Operators never fuse, so that equal expressions always round alike."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        terms = [_spread(context, builder, value, given, _FLOATS) for value, given in pairs]
        return _llvm(builder, "llvm.fmuladd.v16f32", terms[0].type, *terms)

    return _FLOATS(a, b, c), emit


def _address(context: Any, builder: Any, array: Any, value: Any, index: Any, kind: Any) -> Any:
    data = context.make_array(array)(context, builder, value).data
    return builder.bitcast(builder.gep(data, [index]), kind.as_pointer())


def _row(context: Any, builder: Any, array: Any, values: Any, kind: Any, column: Any = None) -> Any:
    start = builder.mul(values[1], values[1].type(LANES))
    index = start if column is None else builder.add(start, column)
    return _address(context, builder, array, values[0], index, kind)


@extending.intrinsic
def load(_: Any, array: Any, row: Any) -> Any:
    """A row of a table."""
    lanes = _Lanes(array.dtype)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        address = _row(context, builder, array, values, context.get_value_type(lanes))
        return builder.load(address, align=4)

    return lanes(array, types.intp), emit


@extending.intrinsic
def store(_: Any, array: Any, row: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        builder.store(values[2], _row(context, builder, array, values, values[2].type), align=4)

    return types.void(array, types.intp, _Lanes(array.dtype)), emit


@extending.intrinsic
def keep_stores_whole(_: Any) -> Any:
    """Put this between loading a row and storing a blend of it. It makes no instruction.

    LLVM would else store only the changed lanes, which is many times slower with AMD's AVX2.
    """

    def emit(context: Any, builder: Any, *_: Any) -> None:
        builder.fence("acq_rel", "singlethread")

    return types.void(), emit


@extending.intrinsic
def pick(_: Any, array: Any, row: Any, column: Any) -> Any:
    """One number of a table, without the index arithmetic that a general array needs."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        kind = context.get_value_type(array.dtype)
        return builder.load(_row(context, builder, array, values, kind, values[2]))

    return array.dtype(array, types.intp, types.intp), emit


@extending.intrinsic
def gather_pairs(_: Any, array: Any, indices: Any) -> Any:
    """`array[indices], array[indices + 1]`, of an int32 array."""
    result, pair = types.UniTuple(_INTS, 2), ir.IntType(64)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        # A load for each lane measured quicker than x86's gather instruction.
        pairs = _like(pair)(ir.Undefined)
        for lane in map(_INT, range(LANES)):
            index = builder.zext(builder.extract_element(values[1], lane), pair)
            address = _address(context, builder, array, values[0], index, pair)
            pairs = builder.insert_element(pairs, builder.load(address, align=4), lane)
        both = builder.bitcast(pairs, ir.VectorType(_INT, 2 * LANES))
        halves = [builder.shuffle_vector(both, both, _constant(range(k, 32, 2))) for k in (0, 1)]
        return context.make_tuple(builder, result, halves)

    return result(array, _INTS), emit


@extending.intrinsic
def store_tile(_: Any, image: Any, corner: Any, width: Any, lanes: Any) -> Any:
    """Write 4×4 pixels from pixel number `corner` on."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        array, pixel, pitch, tile = values
        for row in range(4):
            line = builder.shuffle_vector(tile, tile, _constant(range(4 * row, 4 * row + 4)))
            builder.store(line, _address(context, builder, image, array, pixel, line.type), align=4)
            pixel = builder.add(pixel, pitch)

    return types.void(image, types.intp, types.intp, _Lanes(image.dtype)), emit
