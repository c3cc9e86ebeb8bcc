"""Assembles one launch: hand-written kernel files, then a prelude of the functions that they call.

Kernels work on vec4s: `load(i, count)` gives four elements from `i`, and `store(i, count, values)` stores
them. Only the first `count` exist; a loaded vec4 repeats its last real element in the other lanes. When
rows are whole vec4s, `count` is ignored and each is one vector access.
"""

from __future__ import annotations

from functools import lru_cache

from ...._graph.layout import Layout, batch_part
from ...._runtime.backend import MAX_GRID
from . import stores, wgsl
from .expression import Body, Index, Lanes
from .interface import TYPES, Interface
from .ir import Constant, Group, Launch, Value, View
from .tuning import ceil_div


def _vec4_type(kind: str) -> str:
    return "vec4<f32>" if kind == "f32" else f"array<{TYPES[kind]}, 4>"


class Shader:
    def __init__(self, group: Group, *files: str) -> None:
        self.interface = Interface()
        self.group = group
        self._files = files
        self._constants: dict[str, int] = {}
        self._prelude: list[str] = []
        # Always the first parameter, so that a long launch can be cut into several.
        first = self.interface.field("first_group", 0)
        self.function(
            "flat_group(group: vec3<u32>, grid: vec3<u32>) -> u32", f"{first} + group.x + group.y * grid.x"
        )
        self.function("unseen_zero() -> u32", self.interface.field("zero", 0))

    def include(self, file: str) -> None:
        self._files += (file,)

    def constants(self, **values: int) -> None:
        self._constants.update(values)

    def params(self, **values: int) -> None:
        for name, value in values.items():
            self.interface.field(name, value)

    def elements(self, kind: str) -> None:
        self.alias("Elem", TYPES[kind])
        self.alias("Vec4", _vec4_type(kind))

    def alias(self, name: str, type: str) -> None:
        self._prelude.append(f"alias {name} = {type};")

    def body(self) -> Body:
        return Body(self.interface, self.group)

    def function(self, signature: str, result: str = "", body: Body | None = None) -> None:
        lines = [*(body.lines if body else ()), *([f"return {result};"] if result else ())]
        self._prelude.append("\n    ".join([f"fn {signature} {{", *lines]) + "\n}")

    def scalar(self, name: str, constant: Constant) -> None:
        self.function(f"{name}() -> f32", self.interface.constant(constant, "f32"))

    def load_one(self, name: str, view: View) -> None:
        """Reads a view by its own row-major index."""
        body = self.body()
        (element,) = body.read(view, Index(("i",)))
        self.function(f"{name}(i: u32) -> {TYPES[view.value.dtype._kind]}", element, body)

    def load(self, view: View, whole_vec4s: bool) -> None:
        """Reads vec4s of a view by its own row-major index."""
        body = self.body()
        index = Index.vec4("i") if whole_vec4s and not self.group.is_ragged else _clamped_lanes(body)
        self._vec4_function("load(i: u32, count: u32)", view, body.read(view, index), body)

    def load_line(self, name: str, view: View, along: int) -> None:
        """Reads one vec4 of a line along one of a view's dims. `start` is a memory offset."""
        body = self.body()
        start = body.let(self.with_offset(view, "start"))
        if _whole_vec4s_along(view, along % view.layout.ndim) and not self.group.is_ragged:
            # In this form, a constant part of `vec_index` ends up in the load instruction.
            number = body.let(f"{start} / 4u + vec_index")
            index = Index.vec4(body.let(f"4u * {number}"), number)
        else:
            places = (f"{start} + min(4u * vec_index + {lane}u, length - 1u) * step" for lane in range(4))
            index = Index(tuple(map(body.let, places)))
        lanes = body.value(view.value, index, view.chunk)
        self._vec4_function(f"{name}(start: u32, step: u32, length: u32, vec_index: u32)", view, lanes, body)

    def with_offset(self, view: View, distance: str) -> str:
        return distance if view.offset is None else f"{self.interface.offset(view.offset)} + {distance}"

    def _vec4_function(self, head: str, view: View, lanes: Lanes, body: Body) -> None:
        vec4 = _vec4_type(view.value.dtype._kind)
        self.function(f"{head} -> {vec4}", f"{vec4}({', '.join(lanes)})", body)

    def matrix_starts(self, name: str, layout: Layout) -> None:
        """Defines `name(i)`: the memory offset of matrix `i` of a batch."""
        self.distances(name, batch_part(layout))

    def distances(self, name: str, layout: Layout, start: int = 0) -> None:
        """Defines `name(i)`: the memory offset of a layout's element `i`, plus `start`."""
        body = self.body()
        first = f" + {self.interface.field(f'{name}_start', start)}" if start else ""
        self.function(f"{name}(i: u32) -> u32", body.step(layout, "i", name) + first, body)

    def load_at(self, name: str, view: View) -> None:
        """Reads one element of a view, by its memory offset from the first."""
        body = self.body()
        (element,) = body.value(view.value, Index((body.let(self.with_offset(view, "i")),)), view.chunk)
        self.function(f"{name}(i: u32) -> {TYPES[view.value.dtype._kind]}", element, body)

    def store_one(self, scratch: Value | None = None) -> None:
        """Stores an element of the anchor through the group's epilogue, or else plainly into `scratch`."""
        body = self._storing(Index(("i",)), ("value",), scratch)
        self.function(f"store_one(i: u32, value: {TYPES[self._anchor_kind()]})", body=body)

    def store(self, whole_vec4s: bool, scratch: Value | None = None) -> None:
        head = f"store(i: u32, count: u32, values: {_vec4_type(self._anchor_kind())})"
        if (
            whole_vec4s
            and not self.group.is_ragged
            and (scratch is not None or stores.can_store_vec4s(self.group))
        ):
            body = self._storing(Index.vec4("i"), tuple(f"values[{lane}]" for lane in range(4)), scratch)
        else:
            self.store_one(scratch)
            body = self.body()
            body.lines.append("var lanes = values;")
            # Shift the lanes, since FXC indexes a vector by a dot product, which spreads a NaN.
            body.lines.append("for (var k = 0u; k < min(count, 4u); k++) {")
            body.lines.append("    store_one(i + k, lanes[0]);")
            body.lines.append("    lanes[0] = lanes[1]; lanes[1] = lanes[2]; lanes[2] = lanes[3];")
            body.lines.append("}")
        self.function(head, body=body)

    def _anchor_kind(self) -> str:
        assert self.group.anchor is not None
        return self.group.anchor.dtype._kind

    def _storing(self, index: Index, lanes: Lanes, scratch: Value | None) -> Body:
        body = self.body()
        if scratch is not None:
            stores.store(body, self.interface.bind(scratch, None, writable=True), index, lanes)
        else:
            assert self.group.anchor is not None
            body.assume(self.group.anchor, index, lanes)
            if self.group.twin is not None:  # see shaders/matmul/gemv.wgsl
                twins = (
                    [f"twin_vec4[{lane}]" for lane in range(4)]
                    if index.is_vec4
                    else ["lane_of(twin_vec4, i)"]
                )
                body.assume(self.group.twin, index, tuple(twins))
            stores.store_outputs(body, self.group, index)
        return body

    def launch(
        self, workgroups: int, work: int, can_share: bool = False, workgroup_bytes: int | None = None
    ) -> Launch:
        kernel = _kernel_text(self._files, tuple(self._constants.items()))
        source = "\n".join([kernel, *self.interface.declarations(), *self._prelude])
        bindings, words = list(self.interface.slots), self.interface.words
        return Launch(
            self._files[0], source, grid_of(workgroups), work, bindings, words, can_share, workgroup_bytes
        )


def grid_of(workgroups: int) -> tuple[int, int, int]:
    rows = ceil_div(workgroups, MAX_GRID)
    return ceil_div(workgroups, rows), rows, 1


@lru_cache(256)
def _kernel_text(files: tuple[str, ...], constants: tuple[tuple[str, int], ...]) -> str:
    texts = [wgsl.unroll(wgsl.read_shader(name), dict(constants)) for name in files]
    for name, value in constants:
        texts.append(f"const {name} = {str(value).lower() if isinstance(value, bool) else f'{value}u'};")
    return "\n".join(texts)


def _clamped_lanes(body: Body) -> Index:
    return Index(("i", *(body.let(f"i + min({lane}u, count - 1u)") for lane in (1, 2, 3))))


def _whole_vec4s_along(view: View, along: int) -> bool:
    layout = view.layout
    others = [stride for dim, stride in enumerate(layout.strides) if dim != along and layout.shape[dim] > 1]
    in_vec4s = layout.strides[along] == 1 and layout.shape[along] % 4 == 0
    return view.aligned and in_vec4s and all(stride % 4 == 0 for stride in others)
