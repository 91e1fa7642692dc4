"""Overloads for `conversion.convert` that turn Python's control flow into a framework's own.

Import `py_defaults`, `jax`, `tensorflow`, `torch` or `z3`; each loads only its own framework.
They are short tables, over what they share. In reading order:

    framework   what a table has to say
    origins     whose code a module holds
    objects     the contents of lists, dicts and instances, as slots of the journal
    snapshots   the state outside a block that the journal does not follow
    run         one call of a converted function: its variables, its path and its refusals
    effects     observing what really runs in a traced block
    numbers, bounds, arithmetic     tensors that stand for Python's numbers, and compute as they do
    plain       the same arithmetic, in code that is not converted
    forms       what a variable's values have in common, and how it passes through a branch or loop
    control     branches and loops on traced conditions
    ranges, iteration, logic        `for`, `any` and `all`, where the end is traced
    calls       which callees are converted
    specials, operators, builtins   what an operator or a builtin means
    proxies     properties, subscripts, `with`, and objects that the journal cannot follow
    hooks       the overloads object
    jax_checks  how a JAX graph raises, without slowing its loops
"""
