"""The lattice, the factor types and the energies that they give on an image."""
