"""Random whole programs, run by Python, by the graph evaluator and as native code.

shapes.py       symbolic axes, and the slices that lead from one to another
expressions.py  an expression of a wanted shape and dtype
programs.py     statements, and `generate(seed)`
arguments.py    sizes and memory layouts to call a program with
compare.py      what counts as the same answer
shrink.py       a failing program made small
__main__.py     long runs: `cd tests && python -m generated --count 20000`
"""
