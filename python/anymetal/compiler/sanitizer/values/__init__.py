"""Finds the values that a Mac may compute differently. sanitizer/undefined.py follows them.

Before the optimiser, which would fold most of them away:

    declarations, layouts   a variable starts with values that say that nothing has written it
    operations, numerics    a shuffle, a division or a test says when its result is suspect

Once the kernel is one function of scalars:

    suspects                drops the marks that cannot matter
    unwritten               finds where variables are read before they are written
    matrices                tests that all lanes take part in an 8 x 8 operation
    outputs, wraps          add what the run time's view of an access shows
"""
