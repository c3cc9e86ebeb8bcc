"""Gives a product the patches of an image as its right side, which makes it a convolution."""

from __future__ import annotations

import math
from typing import NamedTuple

from ...._graph.layout import Layout, Selection, layout_of, reshaped, selected
from .ir import Value, View
from .shader import Shader


class Patches(NamedTuple):
    image: View
    layout: Layout  # (*batch, *k dims, *column dims)
    batch_dims: int
    k_dims: int
    padded: Selection | None  # how the layout was taken from the image, if it reaches past its edges

    @classmethod
    def of(cls, product: Value) -> Patches:
        left, right = product.operands
        if product.op == "patch_matmul":
            return cls(right, right.layout, left.layout.ndim - 2, product.attrs, None)
        selection, k_dims = product.attrs
        return cls(right, selected(right.layout, selection)[0], left.layout.ndim - 2, k_dims, selection)

    @property
    def _parts(self) -> tuple[slice, slice, slice]:
        end = self.batch_dims + self.k_dims
        return slice(self.batch_dims), slice(self.batch_dims, end), slice(end, None)

    def as_matrices(self) -> View | None:
        """The patches of a 1x1 convolution are plain matrices, which load by vec4s."""
        batch, rows, columns = (self.layout.shape[part] for part in self._parts)
        plain = reshaped(self.layout, (*batch, math.prod(rows), math.prod(columns)))
        return None if plain is None or self.padded else self.image._replace(layout=plain)

    @property
    def lie_along_k(self) -> bool:
        """Whether k runs over the image's positions, as in a weight gradient, and columns over taps."""
        _, rows, columns = (self.layout.shape[part] for part in self._parts)
        return rows[-1] > columns[-1]

    def write_prelude(self, shader: Shader) -> None:
        """Writes the prelude of shaders/conv/matmul_patches.wgsl."""
        batch, rows, columns = self._parts
        shape, strides = self.layout.shape, self.layout.strides
        shift = selected(self.image.layout, self.padded)[1] if self.padded else 0
        shader.distances("b_matrix", layout_of(shape[batch], strides[batch]))
        shader.distances("b_row", layout_of(shape[rows], strides[rows]))
        shader.distances("b_column", layout_of(shape[columns], strides[columns]), start=shift)
        shader.load_at("load_b", self.image)

        # An image has up to three dims besides its batch and channels. The rest are always inside.
        places: dict[str, list[str]] = {"row_place": [], "column_place": []}
        bodies = {name: shader.body() for name in places}
        sizes = []
        for dim in range(2, self.image.layout.ndim) if self.padded else ():
            assert self.padded is not None
            steps = tuple(dict(moves).get(dim, 0) for moves in self.padded.steps)
            for name, part in (("row_place", rows), ("column_place", columns)):
                places[name].append(bodies[name].step(layout_of(shape[part], steps[part]), "i"))
            places["column_place"][-1] += " + " + shader.interface.field(
                f"start{dim}", self.padded.starts[dim]
            )
            sizes.append(shader.interface.field(f"size{dim}", self.image.layout.shape[dim]))
        for name, terms in places.items():
            shader.function(f"{name}(i: u32) -> vec3<u32>", _vector(terms, "0u"), bodies[name])
        shader.function("image_size() -> vec3<u32>", _vector(sizes, "1u"))


def _vector(terms: list[str], filler: str) -> str:
    return f"vec3({', '.join([*terms, filler, filler, filler][:3])})"
