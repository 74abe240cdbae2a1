"""One module for each topic. The runner finds any module here, and CI runs it on the toy models.

A topic has a docstring whose first line says what it measures, and a function `run(table)`. It may name the
peers that it cannot run without in `NEEDS`. It takes its times from `timing`, its files from `models` and
`cache`, and every size from `scale.pick`, so that its toy run lasts a few seconds.
"""
