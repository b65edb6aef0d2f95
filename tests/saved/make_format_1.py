"""Write the models of format 1 that every later release must load, with their outputs.

Run it from the top of the checkout: ``python tests/saved/make_format_1.py``. Once format 1 has been
released the files must stay as they are; a new format gets a script and files of its own.
"""

import pickle
from pathlib import Path

import numpy as np

from sklearn_dtf import DecisionTreeField, ImageFeatures, IoUDecisionRule
from sklearn_dtf._data.state import FORMAT
from sklearn_dtf.datasets import make_shapes

FOLDER = Path(__file__).parent


def main():
    assert FORMAT == 1, "This release no longer writes format 1."
    X, y = make_shapes(10, shape=(24, 28), random_state=0)
    y = np.array([0, 5, 7, 200], np.uint8)[y]
    images, labels = X[8:, 1:, 1:], y[8:, 1:, 1:]
    field = DecisionTreeField(
        16,
        max_depth=3,
        offsets=[(0, 1), (1, 0), (2, -2)],
        pairwise_depth=2,
        stride=2,
        features=ImageFeatures(position=True),
        random_state=0,
    )
    rule = IoUDecisionRule().fit(field.fit_transform(X[:8], y[:8]), y[:8])
    third_order = DecisionTreeField(
        3,
        max_depth=5,
        offsets=[(0, 1), ((0, 1), (1, 0))],
        pairwise_depth=2,
        unary_sigma=0.3,
        pairwise_sigma=0.02,
        random_state=0,
    ).fit(X[:8], y[:8])
    marginals = field.predict_proba(images)
    np.savez_compressed(
        FOLDER / "format_1.npz",
        images=images,
        labels=labels,
        field_marginals=marginals,
        field_energy=field.energy(images, labels),
        third_order_labels=third_order.predict(images),
        third_order_energy=third_order.energy(images, labels),
        rule_labels=rule.predict(marginals),
    )
    models = {"field": field, "third_order": third_order, "rule": rule}
    # Protocol 4 names only what NumPy keeps for the sake of old pickles.
    (FOLDER / "format_1.pickle").write_bytes(pickle.dumps(models, protocol=4))


if __name__ == "__main__":
    main()
