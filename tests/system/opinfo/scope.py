"""Which of PyTorch's OpInfo entries are compared, and in which columns."""

import re

import torch
from torch.testing._internal.common_methods_invocations import op_db

LEFT_OUT = {
    "private": r"^(_[a-z]|torch\.|jiterator)",
    "masked or sparse": r"^masked\.|sparse",
    "`*_copy` and `as_strided`": r"(?<!index)_copy$|^as_strided",
    "of a dtype that WebGPU lacks": r"^(double|cdouble|chalf|float_power)$",
    "random": r"^(bernoulli|cauchy|exponential|geometric|log_normal|multinomial|normal|rand|uniform)"
    r"|dropout|rrelu|fractional_max|lowrank",
    "uninitialised": r"empty|^resize_",
    "unique only up to sign": r"^(geqrf|qr|svd|linalg\.(eig|eigh|qr|svd))$",
}
GRADIENTS = "gradients"
# Each column, and the share of its entries that must pass.
COLUMNS = {
    "float32": 0.9,
    GRADIENTS: 0.9,
    "float16": 0.9,
    "bfloat16": 0.9,
    "int64": 0.9,
    "bool": 0.9,
    "complex64": 0.8,
}
# The same for the device in real PyTorch. `ERRORS` runs only on request.
IN_PLACE, VIEWS, ERRORS = "in place", "views", "errors"
DEVICE_COLUMNS = {"float32": 0.95, GRADIENTS: 0.95, IN_PLACE: 0.95, VIEWS: 0.95}


def _name(info):
    return ".".join(filter(None, [info.name, info.variant_test_name]))


ENTRIES = {
    _name(info): info
    for info in sorted(op_db, key=_name)
    if not re.search("|".join(LEFT_OUT.values()), _name(info))
}


def dtype_of(column):
    return torch.float32 if column in (GRADIENTS, IN_PLACE, VIEWS, ERRORS) else getattr(torch, column)


def columns_of(name, columns=COLUMNS):
    """Those that PyTorch itself supports on the CPU."""
    info = ENTRIES[name]
    differentiable = info.supports_autograd and torch.float32 in info.supported_backward_dtypes("cpu")
    return [
        column
        for column in columns
        if dtype_of(column) in info.supported_dtypes("cpu") and (column != GRADIENTS or differentiable)
    ]
