"""A shader's bindings and parameters, collected while its code is written."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

from .ir import Binding, Chunk, Constant, Parameter, Value

TYPES = {"f32": "f32", "i32": "i32", "bool": "bool", "i64": "vec2<u32>", "c64": "vec2<f32>"}
_WORDS = {1: "u32", 2: "vec2<u32>", 4: "vec4<u32>"}


@dataclass(slots=True)
class Slot:
    """A bound buffer. Its WGSL type follows from all the ways in which the code uses it."""

    name: str
    binding: Binding
    by_vec4: bool = False
    by_word: bool = False
    by_vector: bool = False  # four words at a time, whatever the dtype; it rules `by_vec4` out
    atomic: bool = False

    def declare(self, index: int) -> str:
        value = self.binding.value
        access = "read_write" if self.binding.writable else "read"
        head = f"@group(0) @binding({index}) var<storage, {access}> {self.name}"
        if value is None:
            return f"{head}: atomic<u32>;"
        if self.atomic:
            return f"{head}: array<atomic<u32>>;"
        if value.dtype.itemsize == 8:
            return f"{head}: array<vec2<u32>>;"
        words = 4 if self.by_vector else value.dtype.itemsize if self.by_vec4 else 1
        declaration = f"{head}: array<{_WORDS[words]}>;"
        if self.by_word:
            word = f"{self.name}[i]" if words == 1 else f"{self.name}[i / {words}u][i % {words}u]"
            declaration += f"\nfn {self.name}_word(i: u32) -> u32 {{ return {word}; }}"
        return declaration


class Interface:
    def __init__(self) -> None:
        self.slots: dict[Binding, Slot] = {}
        self.words: list[int | Parameter] = []
        self._fields: list[str] = []
        self._shared: dict[Hashable, str] = {}

    def bind(self, value: Value, chunk: Chunk | None, writable: bool = False, name: str = "") -> Slot:
        binding = Binding(value, chunk, writable)
        if binding not in self.slots:
            self.slots[binding] = Slot(name or f"buffer{len(self.slots)}", binding)
        return self.slots[binding]

    def bind_faults(self) -> None:
        binding = Binding(None, None, True)
        self.slots.setdefault(binding, Slot("faults", binding))

    def field(self, name: str, word: int | Parameter) -> str:
        self._fields.append(name)
        self.words.append(word)
        return f"params.{name}"

    def parameter(self, key: Hashable, word: int | Parameter) -> str:
        """An unnamed field, shared by all who give the same key."""
        if key not in self._shared:
            self._shared[key] = self.field(f"p{len(self._shared)}", word)
        return self._shared[key]

    def _word(self, floating: bool, position: int) -> str:
        word = Parameter(floating, position)
        return self.parameter(word, word)

    def offset(self, position: int) -> str:
        return self._word(False, 2 * position)

    def constant(self, constant: Constant, kind: str) -> str:
        if constant.type is float:
            return f"bitcast<f32>({self._word(True, constant.position)})"
        if constant.type is complex:
            real, imaginary = (self._word(True, constant.position + part) for part in (0, 1))
            return f"bitcast<vec2<f32>>(vec2({real}, {imaginary}))"
        low = self._word(False, 2 * constant.position)
        if constant.type is bool:
            return f"({low} != 0u)"
        if kind == "i32":
            return f"bitcast<i32>({low})"
        return f"vec2({low}, {self._word(False, 2 * constant.position + 1)})"

    def declarations(self) -> list[str]:
        fields = ", ".join(f"{name}: u32" for name in self._fields)
        return [
            f"struct Params {{ {fields} }}",
            "@group(0) @binding(0) var<uniform> params: Params;",
            *(slot.declare(index) for index, slot in enumerate(self.slots.values(), 1)),
        ]
