"""The fitted field, as plain values: features in, energies out."""
