"""Source written for PyTorch or TensorFlow. Staging loads a subpackage when it meets its framework.

In reading order:

    table       a framework's functions as short functions of our arrays, and how a call reaches one
    trials      asking the framework itself whether a call is valid, and what dtypes it gives
    formulas    what the frameworks have in common, and NumPy lacks
    flow        which inputs a value may depend on
    certainty   which it depends on in every call
    marks       bits that a run carries beside its buffers, for whatever lies between those two
    reruns      a staged graph run again, as for the pullback that a framework calls later
    sources     which framework a function is written for
    torch, tensorflow
"""
