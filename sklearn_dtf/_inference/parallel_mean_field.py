"""Truncated parallel mean field, and the gradient of its log loss.

Each cell has energies ``e``, at first its unary ones, and marginals ``q = softmax(-e)``. A step is
``e <- (e + unary + E_q[pairwise]) / 2``. Damping the energies rather than the marginals makes the
loss an ordinary log-softmax, and leaves no share of the first guess in the result.
"""

import numpy as np

from .._graph.energies import Energies
from .._graph.softmax import log_loss, write_marginals
from .._runtime.padding import LANES, padded_zeros, whole_vectors
from .flat import (
    Floats,
    Labels,
    LossAndGradients,
    Pairs,
    flat_targets,
    flat_unary,
)
from .mean_field_kernels import Coupling, padded_width

CELLS_PER_SUM = 16384
"""Gradients of so many cells are summed in float32, and those sums in float64."""


def mean_field(energies: Energies, n_steps: int, known: Labels | None = None) -> Floats:
    """Return the ``(d, h, w, n_classes)`` marginals after ``n_steps``."""
    pairs = Pairs.of(energies, "Mean field")
    unary = flat_unary(energies, known)
    marginals = np.empty_like(unary)
    write_marginals(unary, marginals)
    if energies.factors and unary.shape[1] > 1:
        coupling, energy, spare = Coupling(pairs), unary.copy(), np.empty_like(unary)
        for _ in range(n_steps):
            for span in pairs.spans():
                coupling.step(unary, energy, marginals, spare, *span)
            marginals, spare = spare, marginals
    return marginals.reshape(energies.unary.shape)


def mean_field_loss(
    energies: Energies, n_steps: int, labels: Labels, weights: Floats
) -> LossAndGradients:
    """Return the weighted log loss of `mean_field`, and its gradients by unary and tables."""
    pairs = Pairs.of(energies, "Mean field")
    n_steps = n_steps if energies.factors and energies.unary.shape[-1] > 1 else 0
    unary = flat_unary(energies)
    coupling, energy, spans = Coupling(pairs), unary.copy(), pairs.spans()
    marginals, gradients = _stacks(n_steps + 1, *unary.shape)

    write_marginals(unary, marginals[0])
    for step in range(n_steps):
        for span in spans:
            coupling.step(unary, energy, marginals[step], marginals[step + 1], *span)
    loss = log_loss(energy, marginals[-1], *flat_targets(labels, weights), gradients[-1])
    for step in reversed(range(n_steps)):
        for span in spans:
            coupling.step_back(marginals[step], gradients[step + 1], gradients[step], *span)

    summed = gradients[1:].sum(axis=0, out=padded_zeros(*unary.shape))
    by_tables = _table_gradient(pairs, coupling, marginals[:-1], gradients[1:], summed)
    summed *= 0.5
    summed += gradients[0]
    return loss, summed.reshape(energies.unary.shape), pairs.split(by_tables)


def _stacks(n_layers: int, n_cells: int, n_classes: int) -> Floats:
    """Return two stacks of layers, from whose last cell a whole vector may be read."""
    size = 2 * n_layers * n_cells * n_classes
    memory = np.empty(size + LANES, np.float32)
    memory[size:] = 0
    return memory[:size].reshape(2, n_layers, n_cells, n_classes)


def _table_gradient(
    pairs: Pairs, coupling: Coupling, marginals: Floats, gradients: Floats, summed: Floats
) -> np.ndarray:
    n_leaves, n_classes, _ = pairs.tables.shape
    total = np.zeros(pairs.tables.shape)
    if len(gradients) == 0:
        return total
    for start, stop in pairs.spans(len(gradients)):
        for first in range(start, stop, CELLS_PER_SUM):
            products = padded_zeros(n_leaves, n_classes, padded_width(n_classes))
            row_sums = padded_zeros(n_leaves, whole_vectors(n_classes))
            last = min(first + CELLS_PER_SUM, stop)
            coupling.add_outer_products(
                marginals, gradients, summed, products, row_sums, first, last
            )
            total[..., :-1] += products[..., : n_classes - 1]
            total[..., -1] += row_sums[:, :n_classes]
    total[..., -1] -= total[..., :-1].sum(axis=-1)
    total *= 0.5
    return total
