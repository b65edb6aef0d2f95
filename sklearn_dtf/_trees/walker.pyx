"""Walk trees at every cell of a lattice, a block of cells at a time.

Each response is first ranked among the thresholds that any node puts on its test. Ranks and the
nodes of a tree's top levels are bytes, so one vector takes 32 cells past a node.
"""

import numpy as np

from libc.math cimport INFINITY
from libc.stdint cimport int8_t, int32_t, uint8_t
from libc.string cimport memset

from sklearn_dtf._features.boxes cimport Test
from sklearn_dtf._features.cell_blocks cimport CellBlocks, Place
from sklearn_dtf._features.strips cimport BLOCK
from sklearn_dtf._utils.lanes cimport LANES, add, inlined, lanes, load, store
from sklearn_dtf._utils.simd cimport vectorized

from sklearn_dtf._utils.padding import padded_zeros

cdef enum:
    TOP_LEVELS = 7  # whose children are numbered below 256
    GROUP = 8  # trees whose rows are summed together

BLOCK_CELLS = BLOCK


cdef struct Node:
    int32_t ranking  # a row of the ranks
    int32_t rank  # cells above it go to left + 1; in a leaf, none is
    int32_t left  # counted from the root; a leaf is its own


cdef vectorized rank(
    const float* responses, Py_ssize_t n, const float* thresholds, Py_ssize_t n_thresholds,
    int8_t* out,
) noexcept nogil:
    """Write how many of at most 127 thresholds lie below each of ``n <= BLOCK`` responses."""
    cdef int32_t[BLOCK] counts
    cdef float[4] own
    cdef float value
    cdef int32_t count
    cdef Py_ssize_t i, group, k
    for i in range(n):
        counts[i] = 0
    for group in range((n_thresholds + 3) // 4):
        for k in range(4):
            own[k] = thresholds[4 * group + k] if 4 * group + k < n_thresholds else INFINITY
        for i in range(n):
            value = responses[i]
            count = (value > own[0]) + (value > own[1]) + (value > own[2]) + (value > own[3])
            counts[i] += count
    for i in range(n):
        out[i] = <int8_t>counts[i]


cdef vectorized descend(
    const Node* nodes, Py_ssize_t n_nodes, int depth, const int8_t* ranks, Py_ssize_t step,
    Py_ssize_t n, int32_t* leaves,
) noexcept nogil:
    """Write the leaves that ``n <= BLOCK`` cells reach in one tree, numbered breadth first.

    The rows of `ranks` are `step` apart. A whole ``BLOCK`` of each row is read, and of `leaves`
    written, whatever n is.
    """
    cdef uint8_t[BLOCK] at
    cdef const int8_t* own
    cdef const Node* node
    cdef uint8_t here, left, child
    cdef int8_t limit
    cdef Py_ssize_t q, i
    for i in range(BLOCK):
        at[i] = 0
    # Parents come before their children, so one pass over the top nodes moves every cell past them.
    for q in range(min(n_nodes, (1 << TOP_LEVELS) - 1)):
        if nodes[q].left == q:
            continue
        own = ranks + <Py_ssize_t>nodes[q].ranking * step
        here, left, limit = <uint8_t>q, <uint8_t>nodes[q].left, <int8_t>nodes[q].rank
        for i in range(BLOCK):
            child = left + (own[i] > limit)
            at[i] = child if at[i] == here else at[i]
    for i in range(BLOCK):
        leaves[i] = at[i]
    # A leaf leads to itself, so all cells take the same steps and no branch depends on the data.
    for _ in range(depth - TOP_LEVELS):
        for i in range(n):
            node = nodes + leaves[i]
            leaves[i] = node.left + (ranks[<Py_ssize_t>node.ranking * step + i] > node.rank)


def find_leaves(const int8_t[:, ::1] ranks, const int32_t[:, ::1] nodes, int depth):
    """Return the leaf of one tree for each column of `ranks`, which has whole blocks of them.

    `ranks` is (n_rankings, n), and `nodes` is (n_nodes, 3), laid out as `Node`.
    """
    result = np.empty(ranks.shape[1], np.int32)
    cdef int32_t[::1] leaves = result
    cdef Py_ssize_t n = ranks.shape[1], block
    with nogil:
        for block in range(n // BLOCK):
            descend(
                <const Node*>&nodes[0, 0], nodes.shape[0], depth, &ranks[0, block * BLOCK], n,
                BLOCK, &leaves[block * BLOCK],
            )
    return result


cdef inline inlined add_rows_for(
    const float** tables, const int32_t* leaves, Py_ssize_t n_trees, Py_ssize_t n, float* sums,
    Py_ssize_t width,
) noexcept nogil:
    """Add ``tables[tree][leaves[tree, i]]`` of each tree to row i of the (n, width) `sums`.

    `leaves` is (n_trees, BLOCK), and a table is (n_nodes, width), with a width of whole vectors.
    """
    cdef Py_ssize_t i, v, tree
    cdef lanes total
    for i in range(n):
        for v in range(width // LANES):
            total = load(sums + i * width + v * LANES)
            for tree in range(n_trees):
                total = add(
                    total, load(tables[tree] + leaves[tree * BLOCK + i] * width + v * LANES)
                )
            store(sums + i * width + v * LANES, total)


cdef vectorized add_rows(
    const float** tables, const int32_t* leaves, Py_ssize_t n_trees, Py_ssize_t n, float* sums,
    Py_ssize_t width,
) noexcept nogil:
    """Do `add_rows_for`, with constant sizes for a whole group of rows of one or two vectors."""
    if n_trees == GROUP and width == LANES:
        add_rows_for(tables, leaves, GROUP, n, sums, LANES)
    elif n_trees == GROUP and width == 2 * LANES:
        add_rows_for(tables, leaves, GROUP, n, sums, 2 * LANES)
    else:
        add_rows_for(tables, leaves, n_trees, n, sums, width)


cdef class Walk:
    """A forest's `Route` on blocks of cells. Threads may share it."""

    cdef CellBlocks blocks
    cdef const int32_t[:, ::1] tests, nodes
    cdef const float[::1] thresholds
    cdef const int32_t[::1] cuts, roots, depths

    def __init__(self, route, CellBlocks blocks):
        self.blocks = blocks
        self.tests, self.thresholds, self.cuts = route.tests, route.thresholds, route.cuts
        self.nodes, self.roots, self.depths = route.nodes, route.roots, route.depths

    def add_tables(
        self, const float[:, ::1] tables, float[:, ::1] out, Py_ssize_t start, Py_ssize_t stop
    ):
        """On some blocks, add to `out[cell]` the leaves' rows, which are whole vectors.

        `tables` is (n_nodes, width) for all trees, and `out` is (n_cells, at most width).
        """
        cdef int8_t[:, ::1] ranks = self.new_ranks()
        cdef float[:, ::1] sums = padded_zeros(BLOCK, tables.shape[1])
        cdef int32_t[GROUP * BLOCK] leaves
        cdef Place place
        cdef const float* own[GROUP]
        cdef Py_ssize_t n_trees = self.depths.shape[0], width = tables.shape[1]
        cdef Py_ssize_t index, tree, slot, i, k
        with nogil:
            for index in range(start, stop):
                self.rank_block(index, &ranks[0, 0], &place)
                memset(&sums[0, 0], 0, place.n * width * sizeof(float))
                for tree in range(n_trees if place.n else 0):
                    slot = tree % GROUP
                    own[slot] = &tables[self.roots[tree], 0]
                    self.walk_tree(tree, &ranks[0, 0], place.n, leaves + slot * BLOCK)
                    if slot == GROUP - 1 or tree == n_trees - 1:
                        add_rows(own, leaves, slot + 1, place.n, &sums[0, 0], width)
                for i in range(place.n):
                    for k in range(out.shape[1] if place.cells[i] >= 0 else 0):
                        out[place.cells[i], k] += sums[i, k]

    def write_leaves(self, int32_t[:, ::1] out, Py_ssize_t start, Py_ssize_t stop):
        """On some blocks, write to `out[tree, cell]` the leaf, counted from the tree's root.

        `out` is (n_trees, n_cells).
        """
        cdef int8_t[:, ::1] ranks = self.new_ranks()
        cdef int32_t[BLOCK] leaves
        cdef Place place
        cdef Py_ssize_t index, tree, i
        with nogil:
            for index in range(start, stop):
                self.rank_block(index, &ranks[0, 0], &place)
                for tree in range(self.depths.shape[0]):
                    self.walk_tree(tree, &ranks[0, 0], place.n, leaves)
                    for i in range(place.n):
                        if place.cells[i] >= 0:
                            out[tree, place.cells[i]] = leaves[i]

    cdef new_ranks(self):
        """Return (n_rankings + 1, BLOCK) bytes: leaves read row 0 even in a forest of no tests."""
        return padded_zeros(self.tests.shape[0] + 1, BLOCK // 4).view(np.int8)

    cdef void rank_block(self, Py_ssize_t index, int8_t* ranks, Place* place) noexcept nogil:
        """Locate a block, and write its (n_tests, BLOCK) ranks."""
        cdef float[BLOCK] responses
        cdef Py_ssize_t t
        self.blocks.locate(index, place)
        for t in range(self.tests.shape[0] if place.n else 0):
            self.blocks.respond(<const Test*>&self.tests[t, 0], place, responses)
            rank(
                responses, place.n, &self.thresholds[self.cuts[t]],
                self.cuts[t + 1] - self.cuts[t], ranks + t * BLOCK,
            )

    cdef void walk_tree(
        self, Py_ssize_t tree, const int8_t* ranks, Py_ssize_t n, int32_t* leaves
    ) noexcept nogil:
        """Write one tree's (BLOCK,) leaves, of which n count, from the ranks of a block."""
        cdef Py_ssize_t root = self.roots[tree], size = self.roots[tree + 1] - root
        descend(
            <const Node*>&self.nodes[root, 0], size, self.depths[tree], ranks, BLOCK, n, leaves
        )
