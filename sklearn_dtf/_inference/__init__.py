"""Inference: energies in, marginals or labels out."""

from .gibbs import R_HAT_THRESHOLD, anneal, gibbs_marginals, gibbs_samples
from .methods import DECODERS, METHODS
from .parallel_mean_field import mean_field, mean_field_loss
from .sum_product import belief_propagation, belief_propagation_loss
from .tree_reweighted import trws

__all__ = [
    "DECODERS",
    "METHODS",
    "R_HAT_THRESHOLD",
    "anneal",
    "belief_propagation",
    "belief_propagation_loss",
    "gibbs_marginals",
    "gibbs_samples",
    "mean_field",
    "mean_field_loss",
    "trws",
]
