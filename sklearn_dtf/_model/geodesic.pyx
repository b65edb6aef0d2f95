"""Distances along the image: a path is long where it crosses edges."""

import numpy as np

from libc.math cimport sqrtf
from libc.stdint cimport int32_t, uint8_t


cdef inline void rise(
    int32_t* heap, int32_t* places, const float* distances, Py_ssize_t at, int32_t cell
) noexcept nogil:
    """Put `cell` in the heap at `at` or above it. `places` is each cell's index in the heap."""
    while at and distances[heap[(at - 1) // 2]] > distances[cell]:
        heap[at] = heap[(at - 1) // 2]
        places[heap[at]] = at
        at = (at - 1) // 2
    heap[at], places[cell] = cell, at


def path_lengths(
    const float[:, ::1] guide,
    const uint8_t[::1] open_cells,
    const uint8_t[::1] sources,
    const Py_ssize_t[::1] shifts,
    const float[::1] step_costs,
    float limit,
):
    """Return each cell's distance from the nearest source, or `limit` if that is less (Dijkstra).

    Cells lie in one row, and `guide` is (n_cells, n_components). A step by `shifts[j]` costs
    `step_costs[j]` and the change in the guide. Paths keep to `open_cells`, among them the
    sources, from which no step is trusted to leave the row: close the cells on the lattice's rim.
    """
    cdef Py_ssize_t n = guide.shape[0], size = 0, at, child, j, k
    result = np.full(n, limit, np.float32)
    cdef float[::1] distances = result
    cdef int32_t[::1] heap = np.empty(n, np.int32), places = np.full(n, -1, np.int32)
    cdef int32_t cell, other
    cdef float part, change, distance
    with nogil:
        for cell in range(n):
            if sources[cell]:
                distances[cell], heap[size], places[cell] = 0, cell, size
                size += 1
        while size:
            # Take the nearest cell. Its gap sinks to a leaf, from where the last cell rises.
            cell, at = heap[0], 0
            size -= 1
            while 2 * at + 1 < size:
                child = 2 * at + 1
                child += child + 1 < size and distances[heap[child + 1]] < distances[heap[child]]
                heap[at] = heap[child]
                places[heap[at]], at = at, child
            if size:
                rise(&heap[0], &places[0], &distances[0], at, heap[size])
            for j in range(shifts.shape[0]):
                other = cell + shifts[j]
                # This also passes over the cells that have left the heap.
                if not open_cells[other] or distances[other] <= distances[cell]:
                    continue
                change = 0
                for k in range(guide.shape[1]):
                    part = guide[cell, k] - guide[other, k]
                    change += part * part
                distance = distances[cell] + step_costs[j] + sqrtf(change)
                if distance < distances[other]:
                    distances[other], at = distance, places[other]
                    if at < 0:
                        at = size
                        size += 1
                    rise(&heap[0], &places[0], &distances[0], at, other)
    return result
