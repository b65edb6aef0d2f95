"""This kernel is called from Cython alone."""
