"""Inpainting of Chinese characters, on a generated stand-in for the paper's data.

python benchmarks/inpainting.py FONT
"""

import argparse
import time
from pathlib import Path

import numpy as np
from _stand_ins import OCCLUDED, occluded_characters
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier

from sklearn_dtf import DecisionTreeField, PixelClassifier
from sklearn_dtf.neighborhoods import rings, window

N_TRAIN, N_TEST = 300, 100
OFFSETS = window(2) + rings([3, 4, 5, 6, 8])
WEIGHT_OUTSIDE = 0.05
"""Enough for the trees to learn that a visible pixel is what it shows."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("font", type=Path, help="a CJK font, such as Debian's wqy-zenhei.ttc")
    images, ink = occluded_characters(parser.parse_args().font, N_TRAIN + N_TEST)
    (X, X_test), (y, y_test) = np.split(images, [N_TRAIN]), np.split(ink, [N_TRAIN])
    weights, box = np.where(X == OCCLUDED, 1, WEIGHT_OUTSIDE), X_test == OCCLUDED
    known = np.ma.array(y_test, mask=box)

    field = DecisionTreeField(
        100,
        offsets=OFFSETS,
        objective="marginal",
        unary_sigma=0.1,
        pairwise_sigma=0.1,
        stride=1,
        random_state=0,
    )
    forest = RandomForestClassifier(30, min_samples_leaf=2, random_state=0)
    models = {
        "forest": PixelClassifier(forest, stride=1, random_state=0),
        "unary": clone(field).set_params(offsets=[]),
        "MRF": clone(field).set_params(pairwise_depth=0),
        "field": field,
    }
    print(f"Accuracy inside the box; blank paper has {100 * np.mean(y_test[box] == 0):.1f}%")
    for name, model in models.items():
        start = time.process_time()
        model.fit(X, y, sample_weight=weights * box[0] if name == "forest" else weights)
        seconds = time.process_time() - start
        accuracy = np.mean((model.predict(X_test, known=known) == y_test)[box])
        print(f"  {name:10} {100 * accuracy:.1f}%, fitted in {seconds:.0f} s", flush=True)

    print("MAP labelings of the field, per image")
    bounds = field.energy_bound(X_test, known=known)
    for decoder in ("trws", "annealing"):
        start = time.process_time()
        labels = field.set_params(decoder=decoder).predict(X_test, known=known)
        seconds = (time.process_time() - start) / N_TEST
        energies = field.energy(X_test, labels)
        print(
            f"  {decoder:10} {100 * np.mean((labels == y_test)[box]):.1f}%, "
            f"{1e3 * seconds:.0f} ms, energy {energies.mean():.2f}, "
            f"{np.mean(energies - bounds):.2f} above the bound",
            flush=True,
        )


if __name__ == "__main__":
    main()
