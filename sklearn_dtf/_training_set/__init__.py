"""From images and labels to the immutable set that a fit learns from."""
