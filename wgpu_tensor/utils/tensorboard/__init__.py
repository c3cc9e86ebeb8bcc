"""Logs for TensorBoard. Importing this needs the `tensorboard` package, as it does in PyTorch."""

from importlib.util import find_spec

from ..._api.namespaces import publish

if find_spec("tensorboard") is None:
    raise ModuleNotFoundError(
        "No module named 'tensorboard'. Install the `tensorboard` extra: in a checkout, "
        '`pip install ".[tensorboard]"`.',
        name="tensorboard",
    )

from .writer import SummaryWriter

__all__ = ["SummaryWriter"]

publish(globals())
