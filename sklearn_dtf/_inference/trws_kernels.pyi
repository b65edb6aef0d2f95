from .edges import Edges
from .flat import Floats, Labels

class Reweighted(Edges):
    def send(
        self, forward: bool, along: Floats, against: Floats, start: int, stop: int
    ) -> float: ...
    def decode(self, back: Floats, tie: float, labels: Labels, start: int, stop: int) -> float: ...
