"""The cost of fixed effects: half the squares that are left of one column, once an effect for each level is taken off.

`graph` holds how levels are linked, `elimination` the cost itself, and `preconditioners` what speeds its descent.
"""
