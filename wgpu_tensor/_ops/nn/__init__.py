"""The functions of neural networks that have a kernel, or a derivative, of their own."""
