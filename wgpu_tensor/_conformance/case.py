"""What one check is, how the tables declare them, and what comes of one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

FLOATS = ("float32", "float16", "bfloat16")
INTEGERS = ("int64", "int32", "int16", "int8", "uint8")
BITS = (*INTEGERS, "bool")
REALS = (*FLOATS, *INTEGERS)
ORDERED = (*REALS, "bool")
COMPLEX = ("complex64",)
INEXACT = (*FLOATS, *COMPLEX)
NUMBERS = (*REALS, *COMPLEX)
ALL = (*ORDERED, *COMPLEX)

OWN = "own"  # the variant that the adapter would choose for itself


@dataclass(frozen=True)
class Case:
    """An expression in the names of `operands.py`, and how near the adapter's value for it must be.

    With `ulps` of 0 the NumPy device must give the very same values. Otherwise it computes in double
    precision, and errors count in units of the last place: of each element, or of `floor` if that is
    larger. Where terms cancel, a `floor` of None stands for the result's largest element.
    """

    op: str
    situation: str
    code: str
    ulps: float = 0
    floor: float | None = 0
    raises: str | None = None  # the name of the exception that is the right answer
    dtype: str = "float32"
    variant: str = OWN
    is_quick: bool = True  # whether it runs without --full

    @property
    def name(self) -> str:
        return ".".join([self.op, self.situation, self.dtype, self.variant])

    @property
    def reproducer(self) -> str:
        return f"wgpu-tensor conformance --case {self.name}"

    def over(
        self,
        dtypes: Sequence[str],
        variants: Sequence[str] = (OWN,),
        quick_dtypes: Sequence[str] | None = None,
        quick_variants: int = 1,
    ) -> Iterator[Case]:
        """One for each dtype and variant. The quick run has the first few of either, unless told more."""
        for dtype in dtypes:
            for number, variant in enumerate(variants):
                is_first = dtype == dtypes[0] and number < quick_variants
                is_quick = self.is_quick and (is_first or (dtype in (quick_dtypes or ()) and not number))
                yield replace(self, dtype=dtype, variant=variant, is_quick=is_quick)


class Outcome(NamedTuple):
    status: Literal["passed", "wrong", "error", "crashed", "hung", "not run"]
    worst_ulp: float | None = None  # None unless the error is a finite number
    detail: str = ""
