"""What the trees may ask of an image: channels on the lattice, and box means over them."""
