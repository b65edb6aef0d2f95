"""Growing trees on sampled variables, storing them as flat arrays, and walking them."""
