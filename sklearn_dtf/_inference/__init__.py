"""Inference: energies in, marginals or labels out."""

from .gibbs import R_HAT_THRESHOLD, anneal, gibbs_marginals, gibbs_samples
from .message_passing import (
    belief_propagation,
    belief_propagation_loss,
    mean_field,
    mean_field_loss,
)
from .tree_reweighted import trws

__all__ = [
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
