"""Averages, spreads and other summaries."""
