"""Finds, in whole shaders, what software drivers accept but Metal, DX12 or NVIDIA's Vulkan get wrong.

Chromium's compiler checks the rest of the language, such as that barriers are reached uniformly.
"""

import math
import re
from functools import cache

from wgpu_tensor._executors.webgpu.kernels.wgsl import _library

MOST_WORKGROUP_BYTES = 16384
MOST_INVOCATIONS = 256
MOST_STORAGE_BUFFERS = 8
MOST_CHARACTERS = 150_000  # FXC takes tens of seconds on a larger shader

_UNTRUSTED = "pow|a?sinh?|a?cosh?|a?tanh?|atan2|log2?|exp2?|ldexp|frexp|modf|quantizeToF16|pack2x16float"
# Uses whose error is too small to show, as their comments explain.
_TRUSTED_USES = {("erf_f32", "exp2"), ("rough_weights", "exp2"), ("decay", "exp2")}
# Fast math drops a NaN or an infinity that it can see. Only these may hold such bits, to test for them or to
# hide them behind `unseen_zero`.
_NOT_FINITE_BITS = re.compile(r"F32_(?:INFINITY|NAN)_BITS|0x[7f]f[8c]00000u")
_MAY_HOLD_THE_BITS = {"infinity_bits", "nan_bits", "isnan_f32", "isinf_f32", "isfinite_f32", "decay"}
_PATTERNS = {
    "a NaN test that fast math removes": r"(?<![\w.])(\w+) != \1(?![\w.(\[])",
    "a constant that is not finite": r"bitcast<f32>\(0x[7f]f[89a-f]\w{5}u\)|3\.4028235e\+?38",
    "a division by a literal zero": r"[/%] 0(?:\.0*)?[uif]?(?![\w.])",
    "an optional feature": r"\benable\b|\b(?:f16|f64|i64|u64)\b|atomic<f32>|var<immediate>",
    "a pointer parameter that naga refuses": r"ptr<(?:storage|workgroup)",
    "an & of bools, which FXC misreads in a loop": r"a: bool, b: bool\) -> bool \{ return a & b",
    "an assignment to a swizzle": r"\w\.[xyzw]{2,4} [-+*/|&^]?= ",
}
_FUNCTION = re.compile(r"\bfn (\w+)\((.*?)(?=\bfn \w+\(|\Z)", re.DOTALL)
_SCALAR_BYTES = {"f32": 4, "u32": 4, "i32": 4, "bool": 4, "atomic<u32>": 4}


def _is_unsigned(expression, body, source, seen=()):
    """WGSL does not mix integer types, so one unsigned term outside any call settles it."""
    outer = re.sub(r"(?<=[\w>])\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)", "()", expression)
    outer = re.sub(r"(?:<<|>>) [\w.]+|\[[^]]*\]", "", outer)  # a shift's count, or an index, always is
    for term in re.findall(r"[\w.<>]*\w>?(?:\(\))?", outer):
        name = term.removesuffix("()")
        if re.fullmatch(r"\d\w*u|params\.\w+|(?:bitcast<)?u32>?", name):
            return True
        if re.search(rf"\bfn {re.escape(name)}\([^{{]*-> u32\b", source):
            return True
        for text in (body, *re.findall(rf"\bconst {re.escape(name)}\b[^;]*;", source)):
            if re.search(rf"\b{re.escape(name)}: u32\b", text):
                return True
            found = re.search(rf"\b(?:let|var|const) {re.escape(name)} = ([^;]*);", text)
            if found and name not in seen and _is_unsigned(found[1], body, source, (*seen, name)):
                return True
    return False


def _signed_remainders(body, source):
    for found in re.finditer(r"([\w.]*) %=? (\([^()]*\)|[\w.]+)", body):
        if not any(_is_unsigned(side, body, source) for side in reversed(found.groups())):
            yield f"a remainder that may be signed: {found[0]}"


def _vector_indices(body):
    """At an index that is known only at run time, FXC refuses a store to a vector or matrix, and a read
    takes on a NaN from any lane."""
    vectors = (
        r"\b(?:var|let) (\w+)(?:: | = )(?:vec\d|mat\d|Vec4|load\w*\(|\w*vec4\b|values\b)|(\w+): vec\d<f32>"
    )
    for name in {first or second for first, second in re.findall(vectors, body)}:
        for index in set(re.findall(rf"(?<![\w.]){name}\[([^]]+)\]", body)):
            if any(f"const {each} = " not in body for each in re.findall(r"\b[a-z_]\w*", index)):
                yield f"a vector at a variable index: {name}[{index}]"


def _uneven_loops(source):
    """FXC refuses a storage barrier in a loop (X4026) if another loop's length depends on the thread."""
    if "storageBarrier()" in source:
        for loop in re.findall(r"for \(var \w+ = [^;]*\b(?:thread|\w*lane|owned_from)\b[^;]*;", source):
            yield f"a loop that starts by the thread, beside a storage barrier: {loop}"


@cache
def _in_function(name, body):
    name = re.sub(r"_\d$", "", name)  # as kernels that share a dispatch number theirs
    found = [f"{what}: {hit[0]}" for what, each in _PATTERNS.items() if (hit := re.search(each, body))]
    builtins = set(re.findall(rf"(?<![\w.])({_UNTRUSTED})\(", body))
    found += [f"the built-in {each}" for each in builtins if (name, each) not in _TRUSTED_USES]
    code = re.split(r"^const ", body, flags=re.MULTILINE)[0]
    if name and name not in _MAY_HOLD_THE_BITS and not found and (hit := _NOT_FINITE_BITS.search(code)):
        found.append(f"bits that fast math can see are not finite: {hit[0]}")
    if re.search(r"\b(?:infinity|nan)_f32\(", body) and name not in _library():
        found.append("an infinity or a NaN as a kernel's own marker, which fast math need not keep")
    return [*found, *_vector_indices(body)]


def _number(expression, source):
    def value(name):
        return str(_number(re.search(rf"\bconst {name[0]} = ([^;]*);", source)[1], source))

    plain = re.sub(r"\b[A-Z]\w*", value, re.sub(r"(?<=\d)u\b", "", expression))
    names = {"true": 1, "false": 0, "select": lambda no, yes, which: yes if which else no}
    return eval(plain.replace("/", "//"), names)


def _size_in_bytes(kind, source):
    if alias := re.search(rf"\balias {re.escape(kind)} = ([^;]*);", source):
        return _size_in_bytes(alias[1], source)
    if array := re.fullmatch(r"array<(\w+(?:<\w+>)?|array<.*>), (.*)>", kind):
        return _size_in_bytes(array[1], source) * _number(array[2], source)
    if vector := re.fullmatch(r"vec(\d)<\w+>", kind):
        return 8 if vector[1] == "2" else 16
    return _SCALAR_BYTES[kind]


def _over_limits(source):
    shared = re.findall(r"var<workgroup> \w+: ([^;]*);", source)
    sides = re.search(r"@workgroup_size\(([^)]*)\)", source)
    threads = math.prod(_number(each, source) for each in sides[1].split(",")) if sides else 0
    for what, amount, most in [
        (
            "bytes of workgroup memory",
            sum(_size_in_bytes(each, source) for each in shared),
            MOST_WORKGROUP_BYTES,
        ),
        ("threads in a workgroup", threads, MOST_INVOCATIONS),
        ("storage buffers", source.count("var<storage"), MOST_STORAGE_BUFFERS),
        ("characters", len(source), MOST_CHARACTERS),
    ]:
        if amount > most:
            yield f"{amount} {what}, where {most} are portable"


def lint(source):
    """A line for each trap in the shader."""
    source = re.sub(r"//.*", "", source)
    found = [*_over_limits(source), *_uneven_loops(source), *_in_function("", re.split(r"\bfn ", source)[0])]
    if "fn subgroup_fold(" not in source and re.search(r"\bsubgroup", source):
        found.append("subgroups, an optional feature, outside the variant that is chosen for them")
    if "@compute" in source and re.search(r"fn unseen_zero\(\) -> u32 \{\s*return 0u", source):
        found.append("an `unseen_zero` that the compiler can see")
    for name, body in _FUNCTION.findall(source):
        traps = [*_in_function(name, body), *_signed_remainders(body, source)]
        found += [f"{name}: {trap}" for trap in traps]
    return found
