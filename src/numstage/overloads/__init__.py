"""Overloads for `conversion.convert` that turn Python's control flow into a framework's own.

Import `py_defaults`, `jax`, `tensorflow`, `torch` or `z3`; each loads only its own framework.
They are short tables, over what they share. In reading order:

    framework   what a table has to say
    objects     the contents of lists, dicts and instances, as slots of the journal
    run         one call of a converted function: its variables, its path and its refusals
    forms       what a variable's values have in common, and how it passes through a branch or loop
    control     branches and loops on traced conditions
    calls       which callees are converted, replaced or refused
    specials    which method an operator calls
    proxies     properties, subscripts, and objects that the journal cannot follow
    hooks       the overloads object
"""
