"""From the energies of single cells to their marginals and their log loss."""

from libc.math cimport log

from sklearn_dtf._utils.lanes cimport MAX_CLASSES, softmin
from sklearn_dtf._utils.simd cimport vectorized


def write_marginals(const float[:, ::1] energy, float[:, ::1] out):
    """Write ``softmax(-energy)`` of (n_cells, n_classes); ``out`` may be ``energy``."""
    if energy.shape[1] > MAX_CLASSES:
        raise ValueError(f"Got {energy.shape[1]} classes; the limit is {<int>MAX_CLASSES}.")
    with nogil:
        softmin_rows(&energy[0, 0], &out[0, 0], energy.shape[0], energy.shape[1])


cdef vectorized softmin_rows(
    const float* energy, float* out, Py_ssize_t n_cells, Py_ssize_t K
) noexcept nogil:
    """Do `softmin`. Two classes fill no square to transpose, so they get loops of their own."""
    if K == 2:
        softmin(energy, out, n_cells, 2)
    else:
        softmin(energy, out, n_cells, K)


def log_loss(
    const float[:, ::1] energy,
    const float[:, ::1] marginals,
    const int[::1] labels,
    const float[::1] weights,
    float[:, ::1] gradient,
):
    """Return the weighted log loss of the labelled rows, and write its gradient by ``energy``.

    The matrices are (n_cells, n_classes), and ``marginals`` are those of ``energy``. A negative
    label marks a row without one.
    """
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
                # The marginal was cut to 0, so go by way of the likeliest class.
                best = 0
                for k in range(energy.shape[1]):
                    if energy[i, k] < energy[i, best]:
                        best = k
                surprise = <double>energy[i, labels[i]] - energy[i, best] - log(marginals[i, best])
            loss += weight * surprise
    return loss
