"""Run a compiled function's loop nests on a GPU, under the control of native code on the host.

In reading order:

    placement   the stage of the rewrite database: what goes to the device
    nests       which loops can be shared among threads
    threads     one nest as the work of a grid of threads
    transfers   where the host must have its arrays back
    steps       what compiled code calls at run time: launch, multiply, fetch, declare
    mirrors     each array's twin on the device, and which of the two is up to date
    drivers     CuPy, and a simulator that needs no GPU
    loans       arguments that are on the device already
    function    what `jit(f, device="cuda")` returns
"""
