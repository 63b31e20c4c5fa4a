"""A vector of float32 lanes for numba kernels.

numba's vectoriser cannot keep a tile of a matrix product in registers, nor fuse it with `exp`.
This type can. It is LLVM's portable vector, two machine registers wide, so that four running sums
hide the latency of a multiply-add. Loads and stores take a flat index into a C-contiguous array,
and check nothing.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, overload, register_model

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES = 32 if "+avx512f" in _FEATURES else 16

kernel = njit(cache=True, nogil=True, error_model="numpy", _nrt=False)
"""Compiles a loop that allocates nothing. It counts no references either: threads that share a
model would otherwise fight over the counter."""
inlined = njit(error_model="numpy", _nrt=False, forceinline=True)
"""Compiles a step of a kernel's inner loop, whose arguments would cost more than its work."""

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTS = ir.VectorType(ir.IntType(32), LANES)


class _Vector(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Vector")


Vector = Any
_vector = _Vector()


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)


def _instruction(signature: Any, emit: Callable[..., Any]) -> Any:
    """What `intrinsic` expects, from a function of an IR builder and the operands."""
    return signature, lambda context, builder, _, operands: emit(builder, *operands)


def _call(builder: Any, name: str, result: Any, *operands: Any, **flags: Any) -> Any:
    kind = ir.FunctionType(result, [operand.type for operand in operands])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32")
    return builder.call(function, operands, **flags)


def _address(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, operands[0]).data
    return builder.bitcast(builder.gep(data, [operands[1]]), _FLOATS.as_pointer())


def _is_flat(array: Any) -> bool:
    return array.dtype == types.float32 and array.layout == "C"


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """`array.flat[index : index + LANES]`"""

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        return builder.load(_address(context, builder, signature, operands), align=4, typ=_FLOATS)

    return (_vector(array, types.intp), emit) if _is_flat(array) else None


@intrinsic
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """`array.flat[index : index + LANES] = value`"""

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> None:
        builder.store(operands[2], _address(context, builder, signature, operands), align=4)

    return (types.void(array, types.intp, _vector), emit) if _is_flat(array) else None


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start to bring `array.flat[index]` into the cache. An index past the end does no harm."""

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> None:
        address = builder.bitcast(
            _address(context, builder, signature, operands), cgutils.voidptr_t
        )
        for_reading, to_keep, as_data = map(cgutils.int32_t, (0, 3, 1))
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, for_reading, to_keep, as_data])

    return types.void(array, types.intp), emit


@intrinsic
def splat(typing: Any, value: Any) -> Any:
    """`value` in every lane."""

    def emit(builder: Any, scalar: Any) -> Any:
        first = builder.insert_element(_FLOATS(ir.Undefined), scalar, ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, _INTS(None))

    return _instruction(_vector(types.float32), emit)


@intrinsic
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """`a·b + c`"""
    return _instruction(
        _vector(a, b, c), lambda builder, *abc: _call(builder, "fmuladd", _FLOATS, *abc)
    )


@intrinsic
def maximum(typing: Any, a: Any, b: Any) -> Any:
    return _instruction(
        _vector(a, b), lambda builder, x, y: builder.select(builder.fcmp_ordered(">", x, y), x, y)
    )


@intrinsic
def above(typing: Any, a: Any, b: Any) -> Any:
    """A bit for each lane in which `a > b`."""

    def emit(builder: Any, x: Any, y: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(">", x, y), ir.IntType(LANES))
        return builder.zext(bits, ir.IntType(64))

    return _instruction(types.uint64(a, b), emit)


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    """The place of the lowest set bit. There must be one."""
    return _instruction(
        types.uint64(types.uint64), lambda builder, x: builder.cttz(x, cgutils.true_bit)
    )


@intrinsic
def _times_power_of_two(typing: Any, value: Any, power: Any) -> Any:
    """`value·2^power` for a whole `power`, by adding to the exponent's bits."""

    def emit(builder: Any, value: Any, power: Any) -> Any:
        shifted = builder.shl(builder.fptosi(power, _INTS), _INTS([23] * LANES))
        return builder.bitcast(builder.add(builder.bitcast(value, _INTS), shifted), _FLOATS)

    return _instruction(_vector(value, power), emit)


@intrinsic
def _exponent(typing: Any, value: Any) -> Any:
    """`floor(log2(value))` of a positive number."""

    def emit(builder: Any, value: Any) -> Any:
        biased = builder.lshr(builder.bitcast(value, _INTS), _INTS([23] * LANES))
        return builder.sitofp(builder.sub(biased, _INTS([127] * LANES)), _FLOATS)

    return _instruction(_vector(value), emit)


def _define(operation: Any, instruction: str) -> None:
    @intrinsic
    def apply(typing: Any, a: Any, b: Any) -> Any:
        return _instruction(_vector(a, b), lambda builder, *ab: getattr(builder, instruction)(*ab))

    def implement(a, b):  # type: ignore[no-untyped-def]  # numba wants identical signatures
        return (lambda a, b: apply(a, b)) if a == b == _vector else None

    overload(operation)(implement)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")

_LN2 = math.log(2)
_ROUNDER = 1.5 * 2**23
_SMALLEST_POWER = -60.0


@kernel
def exp(x: Vector) -> Vector:
    """`e^x` for `x ≤ 0`, to six digits. It stops at `e^-60`, clear of slow denormal numbers."""
    x = maximum(x, splat(_SMALLEST_POWER))
    power = fma(x, splat(1 / _LN2), splat(_ROUNDER)) - splat(_ROUNDER)
    r = fma(power, splat(-_LN2), x)  # e^x = 2^power·e^r, with |r| ≤ ln 2 / 2
    series = fma(fma(splat(1 / 720), r, splat(1 / 120)), r, splat(1 / 24))
    series = fma(fma(series, r, splat(1 / 6)), r, splat(1 / 2))
    return _times_power_of_two(fma(fma(series, r, splat(1)), r, splat(1)), power)


@kernel
def log(x: Vector) -> Vector:
    """The natural logarithm of positive numbers, to six digits."""
    power = _exponent(x * splat(math.sqrt(2)))
    m = _times_power_of_two(x, splat(0) - power)  # x = 2^power·m, with 1/√2 ≤ m < √2
    z = (m - splat(1)) / (m + splat(1))  # ln m = 2·(z + z³/3 + z⁵/5 + …)
    series = fma(fma(fma(splat(2 / 7), z * z, splat(2 / 5)), z * z, splat(2 / 3)), z * z, splat(2))
    return fma(power, splat(_LN2), series * z)


def aligned_zeros(*shape: int) -> np.ndarray:
    """float32 zeros that start on a cache line, so that no vector load straddles two."""
    size = math.prod(shape)
    spare = np.zeros(size + 16, np.float32)
    start = -spare.__array_interface__["data"][0] % 64 // 4
    return spare[start : start + size].reshape(shape)
