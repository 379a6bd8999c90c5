"""Draws the results of weft-bench and weft-probe.

A file passes through `lines`, `formats` and `reader`, and comes out as `results` or `delays`. `series` groups the
results, each `draw_` module makes sections of the picture, and `picture` stacks them.
"""
