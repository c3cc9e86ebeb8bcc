"""Captures functions: `transforms.py` for `grad` and `vmap`, and the rest for `compile`.

`compile` replays a function's kernels without its Python, wherever that gives the same result.

- A call is traced (`tracing.py`) into a `Recording`: its plan, and where its inputs and results go.
- Meanwhile a profiling hook notes which code runs (`watching.py`), and the names in it (`mentions.py`).
- Before the next trace, a survey follows those names to all the Python state that the code can read
  (`survey.py`). Each thing that it finds is a fact, such as "`self.training` is True" (`facts.py`).
- If that call changes no fact, the facts become the guard that is checked before each replay (`guard.py`).
- `compiled.py` decides when to trace, to replay, or to run eagerly. There are no graph breaks: a call is
  replayed whole or not at all.

A float that keeps changing is made to vary: it becomes a parameter of the plan (`_core/varying.py`). To pin
it is to specialize the recording on its value instead.
"""
