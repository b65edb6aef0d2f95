"""Checks of labels and parameters; saved state and its migrations."""
