"""Marginals after a fixed number of steps, and the gradient of their log loss.

In parallel mean field each cell has energies ``e``, at first its unary ones, and marginals
``q = softmax(-e)``. A step is ``e <- (e + unary + E_q[pairwise]) / 2``. Damping the energies rather
than the marginals makes the loss an ordinary log-softmax, and leaves no share of the first guess in
the result.

In sum-product belief propagation a step is a forward and a backward pass over the cells, so one
step is exact on a chain.
"""

import numpy as np

from .._utils.padding import padded_copy, padded_zeros, whole_vectors
from .energies import Energies
from .flat import Floats, Labels, Pairs, flat_unary
from .mean_field_kernels import Coupling, padded_width
from .softmax import log_loss, write_marginals
from .sum_product_kernels import SumProduct

LossAndGradients = tuple[float, Floats, list[Floats]]
"""The loss, and its gradients by the unary energies and by each factor type's tables."""

CELLS_PER_SUM = 16384
"""Gradients of so many cells are summed in float32, and those sums in float64."""

SETTLED = 2e-6
"""A change of the messages, which are energies, that is mere rounding."""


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
    marginals, gradients = padded_zeros(2, n_steps + 1, *unary.shape)

    write_marginals(unary, marginals[0])
    for step in range(n_steps):
        for span in spans:
            coupling.step(unary, energy, marginals[step], marginals[step + 1], *span)
    loss = _log_loss(energy, marginals[-1], labels, weights, gradients[-1])
    for step in reversed(range(n_steps)):
        for span in spans:
            coupling.step_back(marginals[step], gradients[step + 1], gradients[step], *span)

    summed = gradients[1:].sum(axis=0, out=padded_zeros(*unary.shape))
    by_tables = _table_gradient(pairs, coupling, marginals[:-1], gradients[1:], summed)
    summed *= 0.5
    summed += gradients[0]
    return loss, summed.reshape(energies.unary.shape), pairs.split(by_tables)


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


def belief_propagation(energies: Energies, n_steps: int, known: Labels | None = None) -> Floats:
    """Return the ``(d, h, w, n_classes)`` marginals after ``n_steps``."""
    if not energies.factors:
        return mean_field(energies, 0, known)
    pairs = Pairs.of(energies, "Belief propagation")
    unary = padded_copy(flat_unary(energies, known))
    graph, spans = SumProduct(pairs, unary), pairs.spans()
    ahead, back = pairs.new_messages(), pairs.new_messages()
    for _ in range(n_steps):
        changes = [graph.send(True, ahead, back, *span) for span in spans]
        changes += [graph.send(False, back, ahead, *span) for span in spans]
        if max(changes) < SETTLED:
            break
    marginals = graph.beliefs(ahead, back)
    write_marginals(marginals, marginals)
    return marginals.reshape(energies.unary.shape)


def belief_propagation_loss(
    energies: Energies, n_steps: int, labels: Labels, weights: Floats
) -> LossAndGradients:
    """Return the weighted log loss of `belief_propagation`, and its gradients."""
    if not energies.factors:
        return mean_field_loss(energies, 0, labels, weights)
    pairs = Pairs.of(energies, "Belief propagation")
    unary = padded_copy(flat_unary(energies))
    graph, spans = SumProduct(pairs, unary), pairs.spans()
    directions = [True, False] * n_steps

    tape = [pairs.new_messages()] * 2
    for forward in directions:
        tape.append(pairs.new_messages())
        for span in spans:
            graph.send(forward, tape[-1], tape[-2], *span)
    beliefs = graph.beliefs(tape[-2], tape[-1])
    marginals, by_unary = np.empty_like(beliefs), np.empty_like(beliefs)
    write_marginals(beliefs, marginals)
    loss = _log_loss(beliefs, marginals, labels, weights, by_unary)

    n_leaves, n_classes, _ = pairs.tables.shape
    by_tables = np.zeros((2 * n_leaves, n_classes, n_classes))
    by_along = np.repeat(by_unary[:, None], len(energies.factors), axis=1)
    by_against = by_along.copy()
    for forward in reversed(directions):
        along = tape.pop()
        for span in reversed(spans):
            graph.send_back(
                forward, along, tape[-1], by_along, by_against, by_unary, by_tables, *span
            )
        by_along, by_against = by_against, by_along
        by_against.fill(0)
    by_tables = by_tables[:n_leaves] + by_tables[n_leaves:].transpose(0, 2, 1)
    return loss, by_unary.reshape(energies.unary.shape), pairs.split(by_tables)


def _log_loss(
    energy: Floats, marginals: Floats, labels: Labels, weights: Floats, gradient: Floats
) -> float:
    """Return the weighted log loss, and write its gradient by the cells' energies."""
    labels = np.ascontiguousarray(labels, np.int32).ravel()
    weights = np.ascontiguousarray(weights, np.float32).ravel()
    return log_loss(energy, marginals, labels, weights, gradient)
