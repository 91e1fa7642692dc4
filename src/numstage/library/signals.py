"""Convolution, interpolation and differences."""
