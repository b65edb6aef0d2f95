"""Write one small model of every kind, with its results, in the format of the installed release.

    python tests/saved/make_kinds.py tests/saved/format_N_kinds

The files of a released format never change: a new format gets files of its own.
"""

import gzip
import pickle
import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from _kinds import ALL_FIELDS, ALL_RULES, field_results, rule_results


def shortened(probabilities):
    """Round to five decimals, or so, which halves the file."""
    return np.round(probabilities * 2**15) / 2**15


def main(stem):
    models, arrays = {}, {}
    for name, make in ALL_FIELDS.items():
        model, X, y, X_new, y_new = make()
        models[name] = model.fit(X, y)
        arrays |= {f"{name}/X": X_new, f"{name}/y": y_new}
        for key, result in field_results(model, X_new, y_new).items():
            arrays[f"{name}/{key}"] = shortened(result) if result.dtype == np.float32 else result
    for name, make in ALL_RULES.items():
        rule, X, y, X_new = make()
        models[name] = rule.fit(X, y)
        arrays[f"{name}/X"] = X_new
        arrays |= {f"{name}/{k}": v for k, v in rule_results(rule, X_new).items()}
    np.savez_compressed(f"{stem}.npz", **arrays)
    # Protocol 4 names only what NumPy keeps for the sake of old pickles.
    saved = gzip.compress(pickle.dumps(models, protocol=4), mtime=0)
    Path(f"{stem}.pickle.gz").write_bytes(saved)


if __name__ == "__main__":
    main(sys.argv[1])
