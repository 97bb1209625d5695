"""Plots of a fit. Only the modules that draw import Matplotlib."""
