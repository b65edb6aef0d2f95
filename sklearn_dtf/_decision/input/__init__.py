"""Anyone's marginals, and the labels and weights that go with them, read a part at a time."""
