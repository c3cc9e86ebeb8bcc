"""Reads and replaces a view's elements in any tensor of its base's shape, such as a gradient or a tangent."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..._graph import layout as layouts
from ..._graph.layout import Selection
from ..dispatch import apply
from ..updates import SELECT, WRITE, unselected

if TYPE_CHECKING:
    from ..._tensor import Tensor


class Region:
    """Where a view lies in its base. Both are laid out afresh in flat storage, as they are in their own."""

    def __init__(self, view: Tensor, base: Tensor) -> None:
        self._base = base._layout
        self._view = Selection.of_flat(view._layout, view._offset - base._offset)
        self.key = self._base, self._view

    def read(self, whole: Tensor) -> Tensor:
        return apply(SELECT, self._flattened(whole), attrs=self._view)

    def replaced(self, whole: Tensor, part: Tensor) -> Tensor:
        return self._unflattened(apply(WRITE, self._flattened(whole), part, attrs=self._view))

    def spread(self, part: Tensor) -> Tensor:
        """The transpose of `read`."""
        return self._unflattened(unselected(part, self._view, (self._base.span,)))

    def _flattened(self, whole: Tensor) -> Tensor:
        if self._base.dense:
            return whole.permute(layouts.storage_order(self._base)).reshape(-1)
        if self._base.expanded:
            raise RuntimeError("Derivatives cannot follow a write into an expanded tensor. clone() it first.")
        return apply(WRITE, whole.new_zeros(self._base.span), whole, attrs=Selection.of_flat(self._base, 0))

    def _unflattened(self, flat: Tensor) -> Tensor:
        if not self._base.dense:
            return apply(SELECT, flat, attrs=Selection.of_flat(self._base, 0))
        order = layouts.storage_order(self._base)
        return flat.reshape(layouts.permuted(self._base, order).shape).permute(layouts.inverse(order))
