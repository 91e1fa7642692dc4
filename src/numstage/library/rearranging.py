"""Rolled, padded, tiled and repeated arrays."""
