"""Fills the holes of one statement with tensors, dims and indices that are likely to suit each other."""

import math
from functools import cached_property

import torch
from support.oracle import DTYPES, FLOATS
from system.fuzz.statements import CHOICES

SHORT = (1, 1, 2, 2, 3, 3, 4, 4, 5, 7, 8)
# On both sides of a vector, a tile and a workgroup.
LONG = (9, 15, 16, 17, 31, 33, 63, 64, 65, 129, 255, 256, 257, 1025, 2051)
MOST_ELEMENTS = 20_000


class Style:
    """What one program is about. Each leaves much out, so that it gets deep into the rest."""

    def __init__(self, rng):
        self.has_gradients = rng.random() < 0.5
        self.data = rng.choice(("small", "small", "wide", "small" if self.has_gradients else "extreme"))
        self.dtypes = rng.sample(DTYPES, rng.choice((1, 2, 3, 10)))
        if self.has_gradients:
            self.dtypes += ["float32", "float32", rng.choice((*FLOATS, "complex64"))]
        self.is_large = rng.random() < 0.35
        self.sizes = rng.choices(SHORT, k=4) + rng.choices(LONG, k=3 if self.is_large else rng.randrange(2))
        self.sizes += [0] * (rng.random() < 0.1)


class Holes:
    """A hole that occurs twice in a statement is filled the same way. `{a}` is the tensor in focus."""

    def __init__(self, rng, style, tensors, a=None, **given):
        self.rng, self.style, self.tensors, self.a = rng, style, tensors, a
        self.of = tensors.get(a)
        self.shape = tuple(self.of.shape) if a else ()
        vars(self).update(given)

    def __getitem__(self, hole):
        return self.rng.choice(CHOICES[hole].split()) if hole in CHOICES else getattr(self, hole)

    def _seed(self):
        return self.rng.randrange(1000)

    def _size(self):
        return self.rng.choice(self.style.sizes)

    def data(self, shape, dtype=None):
        kind = f", {self.style.data!r}" if self.style.data != "small" and self.rng.random() < 0.7 else ""
        return f"data({self._seed()}, {tuple(shape)}, {dtype or self.dtype}{kind})"

    def tensor(self, shape, dtype=None):
        """A tensor of the program if one suits, or else new data in some layout."""
        shape = tuple(shape)
        suit = [name for name, x in self.tensors.items() if x.shape == shape and dtype in (None, x.dtype)]
        if suit and self.rng.random() < (0.3 if suit == [self.a] else 0.8):
            return self.rng.choice(suit)
        if len(shape) > 1 and self.rng.random() < 0.25:
            return f"{self.data((*shape[:-2], shape[-1], shape[-2]), dtype)}.mT"
        if shape and self.rng.random() < 0.2:
            return f"{self.data((*shape[:-1], shape[-1] + 1), dtype)}[..., 1:]"
        return self.data(shape, dtype)

    def _broadcastable(self, shape):
        if self.rng.random() < 0.6:
            return shape
        kept = shape[self.rng.randint(0, len(shape)) :]
        return tuple(1 if self.rng.random() < 0.3 else size for size in kept)

    def _resized(self, size):
        return (*self.shape[: self.axis], size, *self.shape[self.axis + 1 :])

    # Tensors

    @property
    def dtype(self):
        return f"torch.{self.rng.choice(self.style.dtypes)}"

    @property
    def fresh(self):
        shape = [self._size() for _ in range(self.rng.choice((0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4, 5)))]
        while math.prod(filter(None, shape)) > MOST_ELEMENTS // 3:
            shape[shape.index(max(shape))] = self.rng.choice(SHORT)
        dtype = getattr(torch, self.rng.choice(self.style.dtypes))
        learns = self.style.has_gradients and (dtype.is_floating_point or dtype.is_complex)
        endings = (".requires_grad_()",) * 3 + ("",) if learns else ("", ".clone()")
        return self.data(shape, dtype) + self.rng.choice(endings)

    @property
    def b(self):
        return self.tensor(self._broadcastable(self.shape))

    c = b

    @property
    def operand(self):
        return self["scalar"] if self.rng.random() < 0.35 else self.b

    @cached_property
    def like(self):
        return self.tensor(self.shape, self.of.dtype)

    @property
    def cotangent(self):
        return self.data(self.shape, self.of.dtype)

    @property
    def longer(self):
        return self.tensor(self._resized(self.rng.choice((self.size, self._size()))))

    @property
    def slab(self):
        return self.tensor(self._resized(self.length), self.of.dtype)

    @property
    def row(self):
        return self.tensor(self.last, self.of.dtype)

    @cached_property
    def matrix(self):
        return self.tensor((self._size(), *self.last), self.of.dtype)

    @property
    def right(self):
        return self.tensor((*self._broadcastable(self.shape[:-2]), *self.last, self._size()), self.of.dtype)

    @property
    def filters(self):
        taps = [self.rng.randint(1, 3) for _ in self.shape[2:]]
        return self.tensor((self.rng.choice(SHORT), *self.shape[1:2], *taps), self.of.dtype)

    @property
    def mask(self):
        shape = self._broadcastable(self.shape)
        return self.tensor(shape, torch.bool) if self.rng.random() < 0.6 else f"{self.tensor(shape)} != 1"

    @cached_property
    def leading_mask(self):
        return self.tensor(self.shape[: self.axis + 1], torch.bool)

    @cached_property
    def whole(self):
        """Not a view: PyTorch forgets a view's earlier uses once its base is written."""
        return self.rng.choice(
            [name for name, each in self.tensors.items() if each._base is None] or ["None"]
        )

    @cached_property
    def leaf(self):
        leaves = [name for name, each in self.tensors.items() if each.requires_grad and each.is_leaf]
        return self.rng.choice(leaves or ["None"])

    # Dims and shapes

    @cached_property
    def axis(self):
        return self.rng.randrange(len(self.shape) or 1)

    @cached_property
    def dim(self):
        return self.axis - len(self.shape) * (self.rng.random() < 0.3)

    @cached_property
    def other_dim(self):
        return self.rng.choice([each for each in range(len(self.shape)) if each != self.axis] or [0])

    @property
    def short_dim(self):
        """A long product overflows in one order and not in another."""
        return self.rng.choice([at for at, size in enumerate(self.shape) if size <= 8] or [len(self.shape)])

    @property
    def dims(self):
        return self.rng.sample(range(len(self.shape) or 1), self.rng.randint(1, len(self.shape) or 1))

    @property
    def size(self):
        return self.shape[self.axis] if self.shape else 1

    @property
    def last(self):
        return self.shape[-1:]

    @cached_property
    def length(self):
        return self.rng.randint(min(self.size, self.rng.random() < 0.95), self.size)

    @property
    def position(self):
        return self.rng.randint(0, self.size - self.length)

    @property
    def permutation(self):
        return self.rng.sample(range(len(self.shape)), len(self.shape))

    @property
    def expanded(self):
        leading = [self.rng.choice(SHORT)] * (self.rng.random() < 0.4)
        return leading + [self._size() if size == 1 else size for size in self.shape]

    @property
    def inserted(self):
        at = self.dim % (len(self.shape) + 1)
        return [*self.shape[:at], self.rng.choice(SHORT), *self.shape[at:]]

    @property
    def repeats(self):
        return [self.rng.choice((1, 1, 2, 3)) for _ in range(len(self.shape) + self.rng.randrange(2))]

    @property
    def reshaped(self):
        shape, rest = [], self.of.numel()
        for _ in range(self.rng.randrange(4)):
            shape.append(
                self.rng.choice([size for size in (*SHORT, *self.shape) if size and rest % size == 0])
            )
            rest //= shape[-1]
        shape.insert(self.rng.randint(0, len(shape)), self.rng.choice((rest, -1)))
        return shape

    # Indices

    def _slice(self, size):
        kind = self.rng.random()
        if kind < 0.3:
            return ":"
        if kind < 0.5 and size:
            return str(self.rng.randrange(-size, size))
        start = self.rng.choice(("", 1, self.rng.randint(0, size // 2), -self.rng.randint(0, size)))
        stop = self.rng.choice(("", "", -1, self.rng.randint(size // 2, size + 1)))
        return f"{start}:{stop}{self.rng.choice(('', '', ':2', ':3'))}"

    def _subscript(self, parts):
        """Leaves out the first or last of a subscript's parts, and may add a dim."""
        cut = self.rng.randint(0, len(parts)) * (self.rng.random() < 0.4)
        parts = ["...", *parts[cut:]] if self.rng.random() < 0.3 else parts[: len(parts) - cut]
        if self.rng.random() < 0.15:
            parts.insert(self.rng.randint(0, len(parts)), "None")
        return ", ".join(parts) or "..."

    @cached_property
    def slices(self):
        return self._subscript([self._slice(size) for size in self.shape])

    @property
    def sliced(self):
        shape = eval(f"x[{self.slices}]", {"x": torch.empty(self.shape)}).shape
        return self.tensor(self._broadcastable(tuple(shape)), self.rng.choice((None, self.of.dtype)))

    def _indices(self, shape, size, signed=False):
        if not size:
            return f"indices(0, {(0,) * len(shape)}, 0, 1)" if shape else "0"
        return f"indices({self._seed()}, {tuple(shape)}, {-size * signed}, {size})"

    @property
    def advanced(self):
        shape = self.rng.choices(SHORT, k=self.rng.randint(1, 2))
        parts = [
            self._indices(self._broadcastable(shape) or (1,), size, signed=True)
            if at == self.axis or self.rng.random() < 0.3
            else self._slice(size)
            for at, size in enumerate(self.shape)
        ]
        return self._subscript(parts)

    @property
    def index(self):
        return self._indices((self.length,), self.size) + self.rng.choice(("", "", ".int()"))

    @property
    def first_index(self):
        return self._indices((self.rng.choice(SHORT),), self.shape[0] if self.shape else 1, signed=True)

    @property
    def distinct(self):
        return f"distinct({self._seed()}, ({self.length},), 0, {self.size})"

    @property
    def distinct_subscript(self):
        return ":, " * self.axis + self.distinct

    @property
    def grid(self):
        return self._indices(self._resized(self.length), self.size)

    @property
    def distinct_grid(self):
        return f"distinct({self._seed()}, {self._resized(self.length)}, {self.axis}, {self.size})"
