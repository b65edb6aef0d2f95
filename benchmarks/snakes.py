"""The Snakes table of the paper, on the original data.

python benchmarks/snakes.py DATA
"""

import argparse

import _datasets
import numpy as np
from sklearn.ensemble import RandomForestClassifier

from sklearn_dtf import DecisionTreeField, PixelClassifier

ENDS, MIDDLE = (1, 10), (5, 6)
N_SEEDS = 3
N_TREES = 32
"""Of the unary model and the MRF, which have little else to go by. On held-out training images, the
default of 8 loses two points, and 96 gain less than one."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    X, y, X_test, y_test = _datasets.snakes(parser.parse_args().data)
    truth = np.concatenate([labels.ravel() for labels in y_test])
    parts = [truth >= 0, np.isin(truth, ENDS), np.isin(truth, MIDDLE)]
    models = {
        "forest": PixelClassifier(RandomForestClassifier()),
        "unary": DecisionTreeField(N_TREES, offsets=[], objective="pseudolikelihood"),
        "MRF": DecisionTreeField(N_TREES, pairwise_depth=0, objective="pseudolikelihood"),
        "field, default": DecisionTreeField(),
        "field, Gibbs": DecisionTreeField(inference="gibbs"),
        "field, TRW-S": DecisionTreeField(decoder="trws"),
    }
    print(f"Means of {N_SEEDS} seeds\n{'':16}accuracy    ends  middle  accuracy by seed")
    for name, model in models.items():
        scores = np.empty((N_SEEDS, len(parts)))
        for seed in range(N_SEEDS):
            predicted = model.set_params(random_state=seed).fit(X, y).predict(X_test)
            right = np.concatenate([labels.ravel() for labels in predicted]) == truth
            scores[seed] = [100 * right[part].mean() for part in parts]
        means = "".join(f"{score:8.1f}" for score in scores.mean(axis=0))
        print(f"{name:16}{means}  {scores[:, 0].round(1)}", flush=True)


if __name__ == "__main__":
    main()
