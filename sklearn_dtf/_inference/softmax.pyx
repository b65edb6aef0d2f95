"""From the energies of single cells to their marginals and their log loss."""

from libc.math cimport log

from sklearn_dtf._runtime.lanes cimport softmin
from sklearn_dtf._runtime.simd cimport vectorized


def write_marginals(const float[:, ::1] energy, float[:, ::1] out):
    """Write ``softmax(-energy)`` of each row; ``out`` may be ``energy``."""
    with nogil:
        softmin_in_blocks(&energy[0, 0], &out[0, 0], energy.shape[0], energy.shape[1])


cdef vectorized softmin_in_blocks(
    const float* energy, float* out, Py_ssize_t n_cells, Py_ssize_t K
) noexcept nogil:
    cdef Py_ssize_t start
    for start in range(0, n_cells, 256):
        if K == 2:
            softmin(energy + start * K, out + start * K, min(256, n_cells - start), 2)
        else:
            softmin(energy + start * K, out + start * K, min(256, n_cells - start), K)


def log_loss(
    const float[:, ::1] energy,
    const float[:, ::1] marginals,
    const int[::1] labels,
    const float[::1] weights,
    float[:, ::1] gradient,
):
    """Return the weighted log loss of the labelled rows, and write its gradient by ``energy``."""
    cdef Py_ssize_t i, k, best
    cdef double loss = 0, surprise
    cdef float weight
    with nogil:
        for i in range(energy.shape[0]):
            weight = weights[i] if labels[i] >= 0 else 0
            for k in range(energy.shape[1]):
                gradient[i, k] = -weight * marginals[i, k]
            if weight == 0:
                continue
            gradient[i, labels[i]] += weight
            if marginals[i, labels[i]] > 0:
                surprise = -log(marginals[i, labels[i]])
            else:
                best = 0
                for k in range(energy.shape[1]):
                    if energy[i, k] < energy[i, best]:
                        best = k
                surprise = <double>energy[i, labels[i]] - energy[i, best] - log(marginals[i, best])
            loss += weight * surprise
    return loss
