"""Captures functions: `transforms.py` for `grad` and `vmap`, and the rest for `compile`.

`compile` replays a function's kernels without its Python, wherever that gives the same result.

A call is traced (`tracing.py`) into a `Recording`. A hook notes which code runs (`watching.py`), and the
next call begins with a survey of all that such code can reach (`survey.py`). If the call changes none of
those facts, they become the recording's guard. `compiled.py` holds the policy.
"""
