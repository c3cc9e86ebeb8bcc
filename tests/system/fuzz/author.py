"""Writes a program from a seed. Each statement is tried on PyTorch, and kept if it has one right outcome."""

import math
import random
import re
import textwrap

import torch
from system.fuzz import statements
from system.fuzz.holes import MOST_ELEMENTS, Holes, Style
from system.fuzz.program import REFUSALS, Interpreter, Program
from system.fuzz.referee import Referee

from wgpu_tensor._conformance.variants import SMALL_BINDING_BYTES
from wgpu_tensor._executors.webgpu.kernels.variants import VARIANTS

# PyTorch's refusals that wgpu_tensor need not share; docs/coming-from-pytorch.md lists them.
_NOT_SHARED = re.compile(
    "|".join(
        [
            "not implemented for|does not support (automatic differentiation|bool|complex)",
            "refer to a single memory location",
            "is a view and|A view was created in no_grad",
            "backward through the graph a second time",
            "ZeroDivisionError",
            "Autograd not support dtype|Boolean alpha|Bool inputs|Subtraction, the `-` operator, with a bool",
        ]
    )
)


def _is_usable(tensor):
    """PyTorch gives up on some views, such as a `split`'s, once their base is frozen or written."""
    if tensor.requires_grad and tensor._base is not None and not tensor._base.requires_grad:
        return False
    try:
        return tensor.is_leaf or tensor.grad_fn is not None
    except RuntimeError:
        return False


def _is_sensible(tensor):
    # Some writes leave PyTorch with integers that require grad.
    can_learn = tensor.is_floating_point() or tensor.is_complex()
    room = math.prod(filter(None, tensor.shape))  # an empty tensor is one reduction away from a full one
    return room <= MOST_ELEMENTS and tensor.ndim <= 6 and (can_learn or not tensor.requires_grad)


class Author:
    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.style = Style(rng)
        self.statements = []
        self.functions = {}  # for each compiled one: its first arguments, and its number of results
        self._names = 0
        self._forgetfulness = rng.choice((0, 0.4, 0.8))
        self._start_over()
        tables = statements.VIEWS, statements.ELEMENTWISE, statements.REDUCTIONS, statements.PRODUCTS
        self._expressions = [*tables, statements.MOVES, statements.UPDATES]
        self._expression_weights = [rng.choice((0.2, 1, 2)) * usual for usual in (3, 3, 2, 1, 2, 1)]
        self._moves = {
            self.create: 1,
            self.compute: 10,
            self.write: rng.choice((1, 4, 8)),
            self.differentiate: 3 * self.style.has_gradients,
            self.transform: rng.choice((0, 0, 2)) * self.style.has_gradients,
            self.forget: rng.choice((0, 2, 5)),
            self.read: rng.choice((0, 0.5, 2)),
            self.define: rng.choice((0, 0, 0.7)),
            self.call: 1.5,
        }

    def program(self, length):
        self.create()
        for _ in range(4 * length):
            if len(self.statements) < length:
                self._move(self._moves)
        self._read_all()
        kernels = self.rng.choice(["own"] * 4 + [*VARIANTS])
        binding_bytes = SMALL_BINDING_BYTES if self.style.is_large and self.rng.random() < 0.6 else None
        return Program(tuple(self.statements), kernels, binding_bytes)

    def _move(self, moves):
        (move,) = self.rng.choices(list(moves), moves.values())
        (move if self._tensors() else self.create)()

    def _tensors(self):
        return {name: each for name, each in self.oracle.tensors().items() if _is_usable(each)}

    def _start_over(self):
        self.oracle = Interpreter(torch)
        for statement in self.statements:
            self.oracle.run(statement, Referee())

    def _try(self, statement, may_raise=True, dtype=None):
        referee = Referee()
        before = {*self.oracle.names, "__warningregistry__"}  # which Python adds at the first warning
        error = self.oracle.run(statement, referee).error
        if error is None:
            made = [each for name, each in self.oracle.names.items() if name not in before]
            is_kept = all(each is not None for each in made) and all(
                map(_is_sensible, self._tensors().values())
            )
            is_kept = is_kept and (dtype is None or made[0].dtype == dtype)
        else:
            is_shared = isinstance(error, REFUSALS) and not _NOT_SHARED.search(str(error))
            may_raise &= all(each.numel() for each in self._tensors().values())  # see `judge._may_refuse`
            may_raise &= ";" not in statement
            is_kept = is_shared and may_raise and not referee.has_written and self.rng.random() < 0.2
        if is_kept:
            self.statements.append(statement)
        elif (
            error is None
            or referee.has_written
            or re.search("grad|backward|;", statement)
            or not statement.startswith("v")
        ):
            self._start_over()
        return is_kept and error is None

    def _new(self, prefix="v"):
        self._names += 1
        return f"{prefix}{self._names}"

    def _focus(self, suits=lambda tensor: True):
        """A tensor's name. Young ones are likelier, which makes chains."""
        names = [name for name, each in self._tensors().items() if suits(each)]
        return names[-1 - int(len(names) * self.rng.random() ** 2)] if names else None

    def _holes(self, a=None, **given):
        return Holes(self.rng, self.style, self._tensors(), a, new=self._new(), **given)

    # Moves

    def create(self):
        self._try("{new} = {fresh}".format_map(self._holes()))

    def _expression(self):
        (table,) = self.rng.choices(self._expressions, self._expression_weights)
        return self.rng.choice(table)

    def compute(self):
        a = self._focus()
        is_made = self._try(f"{{new}} = {self._expression()}".format_map(self._holes(a, _="")))
        if is_made and self.rng.random() < self._forgetfulness:
            self.forget(a)

    def transform(self):
        if a := self._focus(lambda each: each.is_floating_point() and each.numel()):
            holes = self._holes(a, _="")
            holes.body = self._expression().format_map(holes)
            shares_ties = holes.body.endswith((".max()", ".min()"))  # but not under PyTorch's `vmap`
            plain = self._new()
            if shares_ties or not self._try(f"{plain} = {holes.body}", may_raise=False):
                return
            holes.loss = f"(lambda y: (y * y.flip(-1)).sum().float())({holes.body})"
            call = self.rng.choice(statements.TRANSFORMS).format_map(holes)
            # In some ops, PyTorch's `vmap` promotes a batch of scalars as it would a vector.
            dtype = self.oracle.names[plain].dtype if call.startswith("torch.func.vmap(lambda") else None
            statement = f"{holes.new} = {call}.clone(memory_format=torch.contiguous_format)"
            self._try(statement, may_raise=False, dtype=dtype)

    def write(self):
        a = self._focus(lambda each: not (each.requires_grad and each.is_leaf) or self.rng.random() < 0.2)
        template = self.rng.choice(self.rng.choice((statements.UPDATES, statements.WRITES)))
        # PyTorch would give a retained gradient in the shape that the tensor had before.
        if a and not (re.search("squeeze_|transpose_", template) and self.oracle.names[a].retains_grad):
            self._try(template.format_map(self._holes(a, _="_")))

    def differentiate(self):
        if a := self._focus(lambda each: each.requires_grad):
            self._try(self.rng.choice(statements.GRADIENTS).format_map(self._holes(a)), may_raise=False)

    def forget(self, name=None):
        """With no handle left, a value may be fused away or have its buffer reused."""
        names = list(self._tensors())[:-1]
        used = " ".join(each for each in self.statements if each.startswith("@"))
        name = name or (self.rng.choice(names) if names else None)
        if name in names and not re.search(rf"\b{name}\b", used) and not self._is_learned(name):
            self._try(f"del {name}")

    def _is_learned(self, name):
        tensor = self.oracle.names[name]
        return tensor.requires_grad and (tensor.is_leaf or tensor.retains_grad)

    def read(self):
        name = self._focus()
        self._try(f"read({name}.grad)" if self._is_learned(name) else f"read({name})")

    def _read_all(self):
        if self.style.has_gradients:
            results = [name for name, each in self._tensors().items() if not each.is_leaf]
            for a in self.rng.sample(results, min(len(results), 6)):
                self._try(statements.GRADIENTS[0].format_map(self._holes(a)), may_raise=False)
        for name in self.rng.sample(list(self._tensors()), len(self._tensors())):
            self._try(f"read({name})")
            if self._is_learned(name):
                self._try(f"read({name}.grad)")

    def define(self):
        """Writes some statements as usual, then takes them back and makes them a function's body."""
        start, outer = len(self.statements), self._tensors()
        for _ in range(self.rng.randint(2, 8)):
            self._move({self.compute: 4, self.write: 2, self.differentiate: self.style.has_gradients})
        body = [each for each in self.statements[start:] if not each.startswith("del ")]
        inner = [name for name in self._tensors() if name not in outer]
        results = self.rng.sample(inner, min(len(inner), self.rng.randint(1, 2)))
        text = "\n".join([*body, f"return [{', '.join(f'{name}.detach()' for name in results)}]"])
        parameters = [name for name in outer if re.search(rf"\b{name}\b", text) and self.rng.random() < 0.5]
        del self.statements[start:]
        self._start_over()
        name = self._new("f")
        self._try(f"@compiled\ndef {name}({', '.join(parameters)}):\n{textwrap.indent(text, '    ')}")
        self.functions[name] = {each: outer[each] for each in parameters}, len(results)
        self.call(name)

    def call(self, name=None):
        """Calls a function several times, since only the third call is a replay."""
        if not self.functions:
            return
        name = name or self.rng.choice(list(self.functions))
        parameters, count = self.functions[name]
        renewed = {each for each in parameters if self.rng.random() < 0.6}
        for _ in range(self.rng.randint(2, 5)):
            holes, arguments = self._holes(), []
            for parameter, first in parameters.items():
                if self.rng.random() < 0.1:
                    arguments.append(holes.tensor(first.shape, first.dtype))
                elif parameter in renewed:
                    arguments.append(
                        holes.data(first.shape, first.dtype) + ".requires_grad_()" * first.requires_grad
                    )
                else:
                    arguments.append(parameter)
            results = ", ".join(self._new() for _ in range(count))
            if not self._try(f"[{results}] = {name}({', '.join(arguments)})", may_raise=False):
                return
            if self.rng.random() < 0.3:
                self._move({self.write: 2, self.read: 1, self.forget: 1})


def write_program(seed, length=None):
    author = Author(seed)
    return author.program(length or author.rng.choice((8, 15, 25, 40)))
