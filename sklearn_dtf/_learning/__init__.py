"""A training set and complete settings in, weights out. Nothing here chooses a setting."""
