"""Run all chains at once in the processor's vector registers.

Inside a compiled function, `lanes(array)` views an array whose last axis is the chain as an array of vectors with
`+ - * /`. Code written for one chain then runs them all. Numba's own loop vectoriser is several times slower on
loops this short.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

CHAINS = 8

compiled = njit(cache=True, error_model="numpy")

_VECTOR = ir.VectorType(ir.DoubleType(), CHAINS)


class _Lanes(types.Type):
    """One float for each chain."""


_LANES = _Lanes(f"lanes{CHAINS}")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def _vector(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    """A plain number counts for every chain."""
    if kind == _LANES:
        return value
    number, vector = context.cast(builder, value, kind, types.float64), _VECTOR(ir.Undefined)
    for lane in range(CHAINS):
        vector = builder.insert_element(vector, number, ir.IntType(32)(lane))
    return vector


def _define(instruction: str, *operators: Any) -> None:
    def typer(context: Any) -> Any:
        return lambda left, right: _LANES if _LANES in (left, right) else None

    def lower(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        vectors = [_vector(context, builder, *operand) for operand in zip(operands, signature.args, strict=True)]
        return getattr(builder, instruction)(*vectors, flags=["contract"])

    for function in operators:
        type_callable(function)(typer)
        for operands in (_Lanes, _Lanes), (_Lanes, types.Number), (types.Number, _Lanes):
            lower_builtin(function, *operands)(lower)


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub, operator.isub)
_define("fmul", operator.mul, operator.imul)
_define("fdiv", operator.truediv, operator.itruediv)


def _view(typingctx: Any, array: Any) -> Any:
    if not (isinstance(array, types.Array) and array.dtype == types.float64 and array.layout == "C"):
        return None
    view = types.Array(_LANES, array.ndim - 1, "C", aligned=False)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source = context.make_array(array)(context, builder, arguments[0])
        result = context.make_array(view)(context, builder)
        *shape, chains = cgutils.unpack_tuple(builder, source.shape)
        with cgutils.if_unlikely(builder, builder.icmp_signed("!=", chains, chains.type(CHAINS))):
            context.call_conv.return_user_exc(builder, ValueError, (f"the last axis must hold {CHAINS} chains",))
        context.populate_array(
            result,
            data=builder.bitcast(source.data, result.data.type),
            shape=shape,
            strides=cgutils.unpack_tuple(builder, source.strides)[:-1],
            itemsize=8 * CHAINS,
            meminfo=source.meminfo,
        )
        context.nrt.incref(builder, view, result._getvalue())
        return result._getvalue()

    return view(array), build


lanes: Any = intrinsic(_view)


@compiled
def zeros(*shape: int) -> np.ndarray:
    """Zeros with a last axis for the chains, placed so that no vector straddles two cache lines."""
    size = CHAINS
    for length in shape:
        size *= length
    spare = np.zeros(size + CHAINS)
    start = -np.int64(spare.ctypes.data // 8) % CHAINS
    return spare[start : start + size].reshape((*shape, CHAINS))
