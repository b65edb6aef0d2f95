"""The believed IoU and its solvers: marginals in, labels out."""
