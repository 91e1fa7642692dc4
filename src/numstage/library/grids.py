"""Coordinate grids and index helpers."""
