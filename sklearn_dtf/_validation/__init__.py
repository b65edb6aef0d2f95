"""Checks of parameters, labels and value ranges."""
