"""Single steps on a register of values, for loops that compilers do not vectorise well by themselves.

setup.py compiles each level with the module of its name, and all three define the same names. So a kernel is
written once, and every step gives the same bits on every level. `baseline.py` says what the steps mean.
"""
