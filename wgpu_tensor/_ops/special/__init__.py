"""The special functions, mostly as series and fitted polynomials in other ops."""
