"""Truncated sum-product belief propagation, and the gradient of its log loss.

A step is a forward and a backward pass over the cells, so one step is exact on a chain.
"""

import numpy as np

from .._graph.energies import Energies
from .._graph.softmax import log_loss, write_marginals
from .._runtime.padding import padded_copy
from .flat import (
    Floats,
    Labels,
    LossAndGradients,
    Pairs,
    flat_targets,
    flat_unary,
)
from .parallel_mean_field import mean_field, mean_field_loss
from .sum_product_kernels import SumProduct

SETTLED = 2e-6
"""A change of the messages, which are energies, that is mere rounding."""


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
    loss = log_loss(beliefs, marginals, *flat_targets(labels, weights), by_unary)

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
