"""The parts of ``decision.py`` on public data. Each tells whether its target is met."""

import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import _datasets
import joblib
import numpy as np
from _measuring import in_own_process, least_time, peak_gigabytes
from numpy.typing import NDArray
from sklearn.ensemble import RandomForestClassifier

import sklearn_dtf
from sklearn_dtf import IoUDecisionRule
from sklearn_dtf._decision.konno import automatic_size
from sklearn_dtf._images.lazy import LazySequence
from sklearn_dtf.metrics import mean_iou_score, pixel_accuracy_score

# The paper decides on every 8th or 4th pixel of each axis, and scores at full resolution.
STEPS = {"labelmefacade": 8, "stanford": 4}
VOID = {"labelmefacade": None, "stanford": _datasets.STANFORD_VOID}
METHODS = {
    "argmax": {"method": "argmax"},
    "inverse_weighted": {"method": "inverse_weighted"},
    "greedy": {"method": "greedy"},
    "konno, auto": {"method": "konno", "random_state": 0},
    "konno, 2,000": {"method": "konno", "working_set_size": 2000, "random_state": 0},
    "frank_wolfe": {},
}
MOST_HELD_OUT = 150
N_SAMPLES = 32
N_SAMPLED_IMAGES = 40


@dataclass
class Study:
    """The data, and the models and marginals that several parts share."""

    data: Path
    cache: Path | None
    folds: int
    limit: int | None
    jobs: int
    models: list[str]
    every: int
    _held: dict[str, Any] = field(default_factory=dict)

    def split(self, name: str, fold: int = 1) -> list[Any]:
        is_facade = name == "labelmefacade"
        X, y, *test = (
            _datasets.labelmefacade(self.data) if is_facade else _datasets.stanford(self.data, fold)
        )
        test = [part[:: self.every if is_facade else 1] for part in test]
        return [part[: self.limit] for part in (X, y, *test)]

    def model(self, name: str, kind: str, fold: int = 1) -> Any:
        return self._fitted(name, kind, fold)[0]

    def marginals(self, name: str, kind: str, fold: int = 1) -> list[list[Any]]:
        """Return held-out marginals and labels of training images, and those of the test images.

        They are on a grid twice as fine as the paper's.
        """

        def predict() -> list[list[Any]]:
            model, *held_out = self._fitted(name, kind, fold)
            X, y = self.split(name, fold)[2:]
            return [*held_out, *_on_fine_grid(name, model.predict_proba(X), y)]

        return self.once(f"{name}-{fold}-{kind}-marginals-{self.every}", predict)

    def _fitted(self, name: str, kind: str, fold: int) -> list[Any]:
        def fit() -> list[Any]:
            options = {"ignore_label": VOID[name], "n_jobs": self.jobs, "random_state": 0}
            if kind == "field":
                model = sklearn_dtf.DecisionTreeField(**options)
            else:
                forest = RandomForestClassifier(
                    16, max_depth=14, min_samples_leaf=16, max_samples=0.5, n_jobs=self.jobs
                )
                model = sklearn_dtf.PixelClassifier(forest, **options)
            X, y = self.split(name, fold)[:2]
            some = np.s_[:: -(-len(X) // MOST_HELD_OUT)]
            return [model, *_on_fine_grid(name, model.fit_transform(X, y)[some], y[some])]

        return self.once(f"{name}-{fold}-{kind}-model", fit)

    def once(self, key: str, compute: Any) -> Any:
        if key not in self._held:
            path = self.cache and self.cache / f"{key}-{self.limit or 'all'}.joblib"
            self._held[key] = joblib.load(path) if path and path.exists() else compute()
            if path and not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                joblib.dump(self._held[key], path)
        return self._held[key]


def shrunk(image: NDArray[Any], step: int) -> NDArray[Any]:
    """Return the middle pixel of each cell of ``step`` x ``step``."""
    rows, columns = (np.minimum(np.arange(0, n, step) + step // 2, n - 1) for n in image.shape[:2])
    return image[np.ix_(rows, columns)]


def _on_fine_grid(name: str, *parts: Any) -> list[list[Any]]:
    return [[shrunk(image, STEPS[name] // 2) for image in part] for part in parts]


def enlarged(labels: list[NDArray[Any]], truth: list[NDArray[Any]], step: int) -> LazySequence:
    def read(index: int) -> NDArray[Any]:
        height, width = truth[index].shape
        return labels[index].repeat(step, axis=0).repeat(step, axis=1)[:height, :width]

    return LazySequence(read, range(len(labels)))


def believed(proba: list[Any], labels: list[Any]) -> tuple[float, float]:
    """Return the believed accuracy and mean IoU of any labels."""
    p = np.concatenate([item.reshape(-1, item.shape[-1]) for item in proba])
    chosen = np.concatenate([item.ravel() for item in labels])
    own = p[np.arange(len(p)), chosen]
    hit, area = (np.bincount(chosen, weights, p.shape[1]) for weights in (own, None))
    return hit.sum() / len(p), np.mean(hit / (p.sum(axis=0, dtype=float) + area - hit))


def table(study: Study, name: str, folds: int) -> bool:
    """Print the paper's table: all test images of a fold are decided together."""
    truths = {fold: list(study.split(name, fold)[3]) for fold in range(1, folds + 1)}
    is_met = True
    for kind in study.models:
        n_pixels = sum(shrunk(own, STEPS[name]).size for own in truths[1])
        print(f"{n_pixels} pixels; Konno's automatic working sets: {automatic_size(n_pixels)}")
        print(f"{kind:18}  accuracy believed/actual   IoU believed/actual   seconds")
        objective = {}
        for method, options in METHODS.items():
            rows = []
            for fold, truth in truths.items():
                proba = [shrunk(own, 2) for own in study.marginals(name, kind, fold)[2]]
                classes = study.model(name, kind, fold).classes_
                rule = IoUDecisionRule(scope="batch", **options)
                columns, seconds = least_time(lambda rule=rule, proba=proba: rule.transform(proba))
                labels = [classes[item] for item in columns]
                pair = truth, enlarged(labels, truth, STEPS[name])
                actual = [
                    f(*pair, ignore_label=VOID[name])
                    for f in (pixel_accuracy_score, mean_iou_score)
                ]
                rows.append([*believed(proba, columns), *actual, seconds])
            accuracy, objective[method], actual_accuracy, iou, seconds = np.mean(rows, axis=0)
            print(
                f"  {method:16} {100 * accuracy:17.2f} / {100 * actual_accuracy:.2f} "
                f"{100 * objective[method]:13.2f} / {100 * iou:.2f} {seconds:9.2f}",
                flush=True,
            )
        gap = objective["greedy"] - objective["frank_wolfe"]
        print(f"  frank_wolfe is {gap:.1e} below greedy's objective")
        is_met &= gap <= 1e-5
    return is_met


def labelmefacade(study: Study) -> bool:
    """Table 1."""
    return table(study, "labelmefacade", 1)


def stanford(study: Study) -> bool:
    """Table 2."""
    return table(study, "stanford", study.folds)


def joint_samples(study: Study) -> bool:
    """Decisions from the field's samples, beside those from the same samples' frequencies."""
    model = study.model("stanford", "field")
    X, y = (list(part[:N_SAMPLED_IMAGES]) for part in study.split("stanford")[2:])
    step, classes = STEPS["stanford"], model.classes_
    samples, proba = [], []
    for seed, image in enumerate(X):
        (drawn,) = model.sample([image], N_SAMPLES, random_state=seed)
        samples.append(np.stack([shrunk(one, step) for one in drawn]))
        proba.append(shrunk(model.predict_proba([image])[0], step))
    frequencies = [(drawn[..., None] == classes).mean(axis=0) for drawn in samples]
    print(f"{len(X)} images, {N_SAMPLES} samples each: mean IoU per image, and pooled")
    for name, beliefs, options in [
        ("marginals, argmax", proba, {"method": "argmax"}),
        ("marginals", proba, {}),
        ("frequencies, argmax", frequencies, {"method": "argmax"}),
        ("frequencies", frequencies, {}),
        ("joint samples", samples, {"input": "samples"}),
    ]:
        scores = []
        for scope in ("image", "batch"):
            labels = IoUDecisionRule(scope=scope, classes=classes, **options).transform(beliefs)
            pair = y, enlarged(labels, y, step)
            scores.append(mean_iou_score(*pair, scope=scope, ignore_label=VOID["stanford"]))
        print(f"  {name:20} {100 * scores[0]:.2f}  {100 * scores[1]:.2f}")
    return True  # A measurement without a target.


def stream(study: Study) -> bool:
    """Fit the rule on every test pixel and score it, in a process of its own."""
    _, _, X, y = study.split("labelmefacade")
    model = study.model("labelmefacade", "field")
    n_pixels, score, seconds, peak = in_own_process(_streamed, model, X, y)
    print(f"{n_pixels / 1e6:.0f} M pixels: mean IoU {score:.2%} in {seconds:.0f} s")
    print(f"peak resident memory, with the field: {peak:.2f} GB")
    return peak < 1


def _streamed(model: Any, X: Any, y: Any) -> tuple[float, float, float, float]:
    start, proba = time.perf_counter(), model.predict_proba(X)
    report = IoUDecisionRule(classes=model.classes_).fit(proba).class_report(proba, y)
    seconds = time.perf_counter() - start
    return report.predicted_area.sum(), np.nanmean(report.actual), seconds, peak_gigabytes()
