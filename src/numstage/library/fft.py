"""`np.fft`, through NumPy's own loops."""
