"""Body parts from depth images, on a generated stand-in for the paper's data.

python benchmarks/body_parts.py
"""

import argparse
import time

import numpy as np
from _stand_ins import BACKGROUND, depth_figures

from sklearn_dtf import DecisionTreeField
from sklearn_dtf.metrics import class_accuracy_score
from sklearn_dtf.neighborhoods import rings

N_TRAIN, N_TEST = 100, 50
OFFSETS = rings([1, 5, 20])
MODELS = [("unary", [], 0), ("MRF", OFFSETS, 0), ("field", OFFSETS, 3)]


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    depths, parts = depth_figures(N_TRAIN + N_TEST)
    images = np.ma.array(depths, mask=parts == BACKGROUND)  # the silhouette is given

    print(f"{'':14} {'class accuracy':>14} {'fit':>7} {'weights':>9}")
    for name, offsets, depth in MODELS:
        field = DecisionTreeField(
            60,
            offsets=offsets,
            pairwise_depth=depth,
            objective="marginal",
            unary_sigma=0.1,
            pairwise_sigma=0.05,
            stride=1,
            ignore_label=BACKGROUND,
            random_state=0,
        )
        start = time.process_time()
        field.fit(images[:N_TRAIN], parts[:N_TRAIN])
        seconds = time.process_time() - start
        labels = field.predict(images[N_TRAIN:])
        accuracy = class_accuracy_score(parts[N_TRAIN:], labels, ignore_label=BACKGROUND)
        print(f"{name:14} {accuracy:14.1%} {seconds:5.0f} s {field.n_weights_:9,}", flush=True)


if __name__ == "__main__":
    main()
