"""Cython's own code for memoryviews, which every kernel shares; ``setup.py`` generates it."""
