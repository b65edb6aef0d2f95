"""A fitted model, and the way through it from an image to marginals and labels."""
