"""Objectives, priors, L-BFGS and held-out selection: training data in, a model out."""
