"""Inference: energies in, marginals or labels out."""

from sklearn_dtf._inference.parallel_mean_field import mean_field, mean_field_loss

__all__ = ["mean_field", "mean_field_loss"]
