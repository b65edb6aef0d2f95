"""The default pipeline on LabelMeFacade: 100 training images, all 845 test images.

python benchmarks/labelmefacade.py DATA [--save MODEL]
"""

import argparse

import _datasets
import joblib
from _measuring import peak_gigabytes, timed
from _scoring import score_pipeline, total
from sklearn.pipeline import make_pipeline

from sklearn_dtf import DecisionTreeField, IoUDecisionRule


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--save", help="write the fitted pipeline here, for speed.py")
    options = parser.parse_args()
    X, y, X_test, y_test = _datasets.labelmefacade(options.data)
    field = DecisionTreeField(n_jobs=2, random_state=0)
    pipeline, fitting = timed(make_pipeline(field, IoUDecisionRule(n_jobs=2)).fit, X, y)
    if options.save:
        joblib.dump(pipeline, options.save)
    scores, scoring = timed(score_pipeline, pipeline, X_test, y_test)
    print(f"accuracy / mean IoU: {total(scores)}")
    print("the paper:           argmax 71.28 / 31.74   rule 69.60 / 35.96")
    print(f"fit {fitting:.0f} s, test {scoring:.0f} s, peak {peak_gigabytes():.1f} GB")


if __name__ == "__main__":
    main()
