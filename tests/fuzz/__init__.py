"""Random kernels, run on a device and compared exactly with a NumPy model of the same program.

A seed goes through these files in order:

    generator   draws a program (`tree`), helped by `expressions`, `addresses` and `symbols`
    model       runs it in lock step, and finds the parts whose result Metal leaves open
    repair      removes those parts, so that exactly one result is right
    printer     spells the program in Metal
    runner      runs it on a device, and compares
    shrinker    reduces a program that fails to a few lines

From seed 2,000,000, `families` draws programs with more types, or in the shapes of real kernels.

With `--strays`, programs also read and write out of bounds:

    strays      draws such accesses, and the ways in which their values travel and are dropped
    verdicts    says whether a call must fail, may fail or must succeed, and what it may warn of
    trials      calls a kernel several times, with arguments that change the verdict

`python -m tests.fuzz --help` describes the sweep over many seeds.
"""
