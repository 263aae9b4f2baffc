"""Typed scalars and vectors whose operators emit LLVM IR."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, Literal

from llvmlite import ir

current_builder: ContextVar[ir.IRBuilder] = ContextVar("current_builder")
builder = current_builder.get


class ScopeError(Exception):
    """A value or a Python name is carried out of an `if_` or a loop."""


class _Splat(ir.Constant):
    """A constant vector of equal lanes, without a Python object for each."""

    def __init__(self, type_: ir.Type, element: ir.Constant) -> None:
        self.type, self.constant = type_, element

    def _get_reference(self) -> str:
        return f"splat ({self.constant})"


@dataclass(frozen=True, repr=False)
class Type:
    """A scalar type such as `u32`, or a vector type such as `u32[64]`. Call it for a value."""

    kind: Literal["i", "u", "f"]
    bits: int
    lanes: int | None = None

    def __getitem__(self, lanes: int | None) -> Type:
        return replace(self, lanes=lanes)

    def __repr__(self) -> str:
        return f"{self.kind}{self.bits}" + (f"[{self.lanes}]" if self.lanes else "")

    @property
    def element(self) -> Type:
        return self[None]

    @property
    def size(self) -> int:
        """Bytes in memory."""
        return self.bits * (self.lanes or 1) // 8

    @property
    def llvm(self) -> ir.Type:
        if self.kind == "f":
            element = ir.FloatType() if self.bits == 32 else ir.DoubleType()
        else:
            element = ir.IntType(self.bits)
        return ir.VectorType(element, self.lanes) if self.lanes else element

    @property
    def c_type(self) -> Any:
        """The ctypes type with the same bytes."""
        if self.kind == "f":
            element: Any = ctypes.c_float if self.bits == 32 else ctypes.c_double
        else:
            element = getattr(ctypes, f"c_{'u' if self.kind == 'u' else ''}int{self.bits}")
        return element * self.lanes if self.lanes else element

    @property
    def suffix(self) -> str:
        """Its spelling in the name of an overloaded LLVM intrinsic."""
        element = f"{'f' if self.kind == 'f' else 'i'}{self.bits}"
        return f"v{self.lanes}{element}" if self.lanes else element

    def __call__(self, value: Any) -> Vec:
        """A number, one number per lane, or a Vec of this element type, spread over the lanes."""
        if isinstance(value, Vec):
            if value.type == self:
                return value
            if value.type != self.element or not self.lanes:
                raise TypeError(f"expected {self}, not {value.type}: convert with .to() or .view()")
            return value.splat(self.lanes)
        if isinstance(value, Iterable):
            items = [self.element(item).llvm for item in value]
            if len(items) != self.lanes:
                raise TypeError(f"{len(items)} values cannot make a {self}")
            return Vec(ir.Constant(self.llvm, items), self)
        if self.lanes:
            return Vec(_Splat(self.llvm, self.element(value).llvm), self)
        number = float(value) if self.kind == "f" else value.__index__() % (1 << self.bits)
        return Vec(ir.Constant(self.llvm, number), self)


i8, i16, i32, i64 = (Type("i", bits) for bits in (8, 16, 32, 64))
boolean, u8, u16, u32, u64 = (Type("u", bits) for bits in (1, 8, 16, 32, 64))
f32, f64 = Type("f", 32), Type("f", 64)


def common(*operands: Any) -> list[Vec]:
    """The operands in one type. Numbers and scalars spread; nothing else converts by itself."""
    types = [operand.type for operand in operands if isinstance(operand, Vec)]
    widest = max(types, key=lambda type_: type_.lanes or 0)
    return [widest(operand) for operand in operands]


def intrinsic(name: str, result: Type | None, *operands: Vec) -> Vec:
    """Call the LLVM intrinsic with this full name."""
    module = builder().module
    if name not in module.globals:
        returned = result.llvm if result else ir.VoidType()
        ir.Function(module, ir.FunctionType(returned, [x.type.llvm for x in operands]), name)
    called = builder().call(module.globals[name], [x.llvm for x in operands])
    return Vec(called, result or boolean)


Operator = Callable[["Vec", Any], "Vec"]


def _arithmetic(signed: str, unsigned: str, floating: str) -> tuple[Operator, Operator]:
    def apply(left: Any, right: Any) -> Vec:
        left, right = common(left, right)
        name = {"i": signed, "u": unsigned, "f": floating}[left.type.kind]
        if not name:
            raise TypeError(f"{left.type} has no {signed or floating}")
        return Vec(getattr(builder(), name)(left.llvm, right.llvm), left.type)

    return apply, lambda right, left: apply(left, right)


def _comparison(symbol: str) -> Any:
    def compare(left: Any, right: Any) -> Vec:
        left, right = common(left, right)
        floating = "fcmp_unordered" if symbol == "!=" else "fcmp_ordered"
        name = {"i": "icmp_signed", "u": "icmp_unsigned", "f": floating}[left.type.kind]
        result = getattr(builder(), name)(symbol, left.llvm, right.llvm)
        return Vec(result, boolean[left.type.lanes])

    return compare


class Vec:
    """A run-time scalar or vector, with C's semantics: integers wrap, `//` and `%` truncate.

    Undefined, so guard against them: division by zero, the lowest integer divided by -1, and
    shifts by the width or more. Floats are IEEE and are never fused or reordered.
    """

    __slots__ = ("_llvm", "type")
    __array_ufunc__ = None

    def __init__(self, llvm: ir.Value, type: Type) -> None:
        self._llvm, self.type = llvm, type

    @property
    def llvm(self) -> ir.Value:
        if getattr(getattr(self._llvm, "parent", None), "is_out_of_scope", False):
            raise ScopeError(
                "this value was computed inside a run-time block that has ended, and that may not "
                "have run. Pass it out through a Local, or compute it before the block"
            )
        return self._llvm

    __add__, __radd__ = _arithmetic("add", "add", "fadd")
    __sub__, __rsub__ = _arithmetic("sub", "sub", "fsub")
    __mul__, __rmul__ = _arithmetic("mul", "mul", "fmul")
    __truediv__, __rtruediv__ = _arithmetic("", "", "fdiv")
    __floordiv__, __rfloordiv__ = _arithmetic("sdiv", "udiv", "")
    __mod__, __rmod__ = _arithmetic("srem", "urem", "")
    __and__, __rand__ = _arithmetic("and_", "and_", "")
    __or__, __ror__ = _arithmetic("or_", "or_", "")
    __xor__, __rxor__ = _arithmetic("xor", "xor", "")
    __lshift__, __rlshift__ = _arithmetic("shl", "shl", "")
    __rshift__, __rrshift__ = _arithmetic("ashr", "lshr", "")
    __lt__, __le__, __eq__ = _comparison("<"), _comparison("<="), _comparison("==")
    __gt__, __ge__, __ne__ = _comparison(">"), _comparison(">="), _comparison("!=")

    def __neg__(self) -> Vec:
        return Vec(builder().fneg(self.llvm), self.type) if self.type.kind == "f" else 0 - self

    def __invert__(self) -> Vec:
        return self ^ -1

    def __abs__(self) -> Vec:
        if self.type.kind == "i":
            return self.apply("abs", flag=False)
        return self.apply("fabs") if self.type.kind == "f" else self

    def __bool__(self) -> bool:
        raise TypeError("a run-time value has no truth yet: use if_() or select()")

    def __len__(self) -> int:
        if not self.type.lanes:
            raise TypeError(f"{self.type} has no lanes")
        return self.type.lanes

    def __getitem__(self, lane: int | slice | Vec) -> Vec:
        if isinstance(lane, slice):
            return self.shuffle(range(len(self))[lane])
        index = lane if isinstance(lane, Vec) else i32(range(len(self))[lane])
        return Vec(builder().extract_element(self.llvm, index.llvm), self.type.element)

    def with_lane(self, lane: int | Vec, value: Any) -> Vec:
        index = lane if isinstance(lane, Vec) else i32(lane)
        item = self.type.element(value)
        return Vec(builder().insert_element(self.llvm, item.llvm, index.llvm), self.type)

    def shuffle(self, lanes: Iterable[int], other: Vec | None = None) -> Vec:
        """These fixed lanes, counted through `self` and then through `other`."""
        picks = [int(lane) for lane in lanes]
        second = self if other is None else self.type(other)
        mask = ir.Constant(i32[len(picks)].llvm, picks)
        return Vec(builder().shuffle_vector(self.llvm, second.llvm, mask), self.type[len(picks)])

    def splat(self, lanes: int) -> Vec:
        return self.type[1](0).with_lane(0, self).shuffle([0] * lanes)

    def to(self, element: Type, *, saturate: bool = False) -> Vec:
        """Convert each lane. A float out of an integer's range needs `saturate` (NaN gives 0)."""
        source, result = self.type, element[self.type.lanes]
        if result == boolean[source.lanes]:
            return self != 0
        if source.kind == "f" and result.kind != "f":
            if saturate:
                return self._to_saturated(result)
            name = "fptosi" if result.kind == "i" else "fptoui"
        elif source.kind != "f" and result.kind == "f":
            name = "sitofp" if source.kind == "i" else "uitofp"
        elif source.bits == result.bits:
            return Vec(self.llvm, result)
        elif source.bits > result.bits:
            name = "fptrunc" if source.kind == "f" else "trunc"
        else:
            name = {"i": "sext", "u": "zext", "f": "fpext"}[source.kind]
        return Vec(getattr(builder(), name)(self.llvm, result.llvm), result)

    def _to_saturated(self, result: Type) -> Vec:
        # LLVM's own saturating conversions go lane by lane on x86.
        beyond = 1 << (result.bits - (result.kind == "i"))
        lowest = -beyond if result.kind == "i" else 0
        value = self.to(result).llvm
        for condition, bound in (
            (self >= beyond, beyond - 1),
            (self <= lowest, lowest),
            (self != self, 0),
        ):
            value = builder().select(condition.llvm, result(bound).llvm, value)
        return Vec(value, result)

    def view(self, element: Type) -> Vec:
        """The same bits as elements of another type: `u32[64]` as `u16` is `u16[128]`."""
        count, rest = divmod(self.type.bits * (self.type.lanes or 1), element.bits)
        if rest:
            raise TypeError(f"cannot view {self.type} as {element}")
        if element.bits == self.type.bits:
            result = element[element.lanes or self.type.lanes]
        else:
            result = element[count if count > 1 else element.lanes]
        return Vec(builder().bitcast(self.llvm, result.llvm), result)

    def apply(self, name: str, *others: Any, flag: bool | None = None) -> Vec:
        """A lanewise LLVM intrinsic: `sqrt`, `floor`, `rint`, `ctpop`, `ctlz` (with flag), ..."""
        operands = common(self, *others)
        result, flags = operands[0].type, [] if flag is None else [boolean(flag)]
        return intrinsic(f"llvm.{name}.{result.suffix}", result, *operands, *flags)

    def reduce(self, name: Literal["add", "min", "max", "and", "or", "xor"]) -> Vec:
        """Fold the lanes of an integer or boolean vector into a scalar."""
        sign = {"i": "s", "u": "u"}[self.type.kind] if name in ("min", "max") else ""
        full_name = f"llvm.vector.reduce.{sign}{name}.{self.type.suffix}"
        return intrinsic(full_name, self.type.element, self)

    def any(self) -> Vec:
        return self.to(boolean).reduce("or")

    def all(self) -> Vec:
        return self.to(boolean).reduce("and")
