"""Every way to infer marginals or labels, with what it needs and what it gives.

A new method is one row of `METHODS` or `DECODERS`. Throughout, ``known`` is None or the
``(d, h, w)`` labels that are held fixed, ``ABSENT`` where a cell is free.
"""

from collections.abc import Callable
from dataclasses import dataclass

from .energies import Energies
from .flat import Floats, Labels
from .gibbs import anneal, gibbs_marginals
from .message_passing import (
    LossAndGradients,
    belief_propagation,
    belief_propagation_loss,
    mean_field,
    mean_field_loss,
)
from .tree_reweighted import trws


@dataclass(frozen=True)
class Method:
    """A way to compute marginals."""

    marginals: Callable[[Energies, int, int, Labels | None], tuple[Floats, float]]
    """``(energies, n_steps, seed, known)`` to ``(d, h, w, n_classes)`` marginals and the
    disagreement of the chains behind them: an R-hat, or 0 where nothing is sampled."""
    loss: Callable[[Energies, int, Labels, Floats], LossAndGradients] | None
    """``(energies, n_steps, labels, weights)`` to the log loss of the marginals and its
    gradients; None if they have no gradient."""
    pairwise_only: bool
    fitted_steps: int | None
    """The steps of a field that is fitted through them, by the marginal objective."""
    converged_steps: int
    """The steps of a field that is fitted by pseudo-likelihood, which expects convergence.
    0 if the method chooses for itself."""


def _mean_field(
    energies: Energies, n_steps: int, seed: int, known: Labels | None
) -> tuple[Floats, float]:
    return mean_field(energies, n_steps, known), 0.0


def _bp(energies: Energies, n_steps: int, seed: int, known: Labels | None) -> tuple[Floats, float]:
    return belief_propagation(energies, n_steps, known), 0.0


def _gibbs(
    energies: Energies, n_steps: int, seed: int, known: Labels | None
) -> tuple[Floats, float]:
    return gibbs_marginals(energies, seed, known)


def _trws(energies: Energies, seed: int, known: Labels | None) -> Labels:
    return trws(energies, known)[0]


METHODS: dict[str, Method] = {
    "mean_field": Method(
        _mean_field, mean_field_loss, pairwise_only=True, fitted_steps=4, converged_steps=20
    ),
    "bp": Method(
        _bp, belief_propagation_loss, pairwise_only=True, fitted_steps=3, converged_steps=12
    ),
    "gibbs": Method(_gibbs, None, pairwise_only=False, fitted_steps=None, converged_steps=0),
}
DECODERS: dict[str, Callable[[Energies, int, Labels | None], Labels]] = {
    "trws": _trws,
    "annealing": anneal,
}
"""Searches for the labeling of least energy: ``(energies, seed, known)`` to ``(d, h, w)``."""
