"""PyTorch's functions, by family, and the rules of the primitives that they are composed from.

Families reach one another through Tensor's methods where an import would be circular.
"""
