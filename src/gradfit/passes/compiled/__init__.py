"""The passes' inner loops, compiled by Numba. Only large work imports them."""
