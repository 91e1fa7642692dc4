"""Source written for PyTorch or TensorFlow. Staging loads a subpackage when it meets its framework.

In reading order:

    table       a framework's functions as short functions of our arrays, and how a call reaches one
    trials      asking the framework itself whether a call is valid, and what dtypes it gives
    formulas    what the frameworks have in common, and NumPy lacks
    flow        which inputs a result depends on, given the paths that a call took
    pullbacks   the pullback of a staged graph, for a framework to call later
    sources     which framework a function is written for
    torch, tensorflow
"""
