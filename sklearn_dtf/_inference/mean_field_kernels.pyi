from .flat import Floats, Pairs

def padded_width(n_classes: int) -> int: ...

class Coupling:
    def __init__(self, pairs: Pairs) -> None: ...
    def step(
        self, unary: Floats, energy: Floats, before: Floats, after: Floats, start: int, stop: int
    ) -> None: ...
    def step_back(
        self, marginals: Floats, later: Floats, earlier: Floats, start: int, stop: int
    ) -> None: ...
    def add_outer_products(
        self,
        marginals: Floats,
        gradients: Floats,
        summed: Floats,
        products: Floats,
        row_sums: Floats,
        start: int,
        stop: int,
    ) -> None: ...
