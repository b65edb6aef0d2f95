"""The Snakes table of the paper, on the original data.

python benchmarks/snakes.py DATA
"""

import argparse

import _datasets
import numpy as np
from _measuring import timed
from sklearn.ensemble import RandomForestClassifier

from sklearn_dtf import DecisionTreeField, PixelClassifier

ENDS, MIDDLE = (1, 10), (5, 6)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    X, y, X_test, y_test = _datasets.snakes(parser.parse_args().data)
    truth = np.concatenate([labels.ravel() for labels in y_test])
    paper = {"objective": "pseudolikelihood", "random_state": 0}
    models = {
        "forest": PixelClassifier(RandomForestClassifier(), random_state=0),
        "unary": DecisionTreeField(offsets=[], **paper),
        "MRF": DecisionTreeField(pairwise_depth=0, **paper),
        "field, default": DecisionTreeField(random_state=0),
        "field, Gibbs": DecisionTreeField(inference="gibbs", random_state=0),
        "field, TRW-S": DecisionTreeField(decoder="trws", random_state=0),
        "field, annealing": DecisionTreeField(decoder="annealing", random_state=0),
    }
    print(f"{'':18}accuracy   first    last  middle   fit")
    for name, model in models.items():
        seconds = timed(model.fit, X, y)[1]
        right = np.concatenate([labels.ravel() for labels in model.predict(X_test)]) == truth
        parts = [right, *(right[truth == end] for end in ENDS), right[np.isin(truth, MIDDLE)]]
        print(f"{name:18}{''.join(f'{100 * p.mean():8.2f}' for p in parts)}{seconds:5.1f} s")


if __name__ == "__main__":
    main()
