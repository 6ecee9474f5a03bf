"""A quick version of the innermost loops that only read, such as that of a quantised matvec.

plan.py says which loops get one, and loop.py writes it.
"""
