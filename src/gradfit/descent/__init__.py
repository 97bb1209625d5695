"""One loop, and the update rules, objectives, penalties and stopping rules that it drives.

Read `loop`, `rules` and `textbook` for the algorithm of the textbooks; then `least_squares`, `conjugate`, `bound` and
`refine` for the automatic one.
"""
