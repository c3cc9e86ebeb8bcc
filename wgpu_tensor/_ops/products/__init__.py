"""Products of matrices and vectors, and contractions."""
