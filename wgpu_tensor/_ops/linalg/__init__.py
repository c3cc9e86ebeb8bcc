"""The functions of `torch.linalg` and their older spellings, by family.

A factorization is a primitive with its own derivatives, and a composite that works through the matrix in
panels. The rules are written with the same primitives, which gives derivatives of every order.
"""
