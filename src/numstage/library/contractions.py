"""`einsum` and the other products that sum over chosen axes."""
