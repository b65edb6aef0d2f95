"""Growing trees on sampled cells, storing them as flat arrays, and walking them."""
