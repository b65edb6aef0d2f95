"""The decision tree field, as a scikit-learn estimator."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from ._estimator import PixelEstimator
from ._features.image_features import ImageFeatures
from ._field_params import (
    DECODER_NAMES,
    beliefs_from,
    check_field_params,
    check_spread,
    chosen_inference,
    class_factors,
    fit_init,
)
from ._fit import RECIPES
from ._fit.crops import read_preview
from ._fit.outcome import Outcome, by_image
from ._fit.settings import Settings, resolve_settings
from ._images.image import Crop, whole
from ._images.images import Images
from ._images.sequences import is_array
from ._images.table import merge_rows, read_rows
from ._inference import trws
from ._inference.energies import ABSENT, Energies
from ._model.fitted_field import Field, Known
from ._model.importances import channel_importances
from ._model.jobs import known_labels, stack
from ._model.labelling import FieldLabeller
from ._model.lattice import check_one_lattice
from ._model.out_of_fold import HeldOutImages
from ._persistence.state import from_plain, require, to_plain
from ._utils.params import check_choice, check_int, write_offsets
from ._utils.progress import Progress
from ._utils.threads import SERIAL, Threads


class DecisionTreeField(PixelEstimator):
    """Learns to label the pixels of images and volumes, from strokes or from label maps.

    It is a conditional random field: it labels neighbouring sites together, by energies that are
    sums of weights along decision-tree paths. A site is a block of ``stride`` pixels a side.

    Whatever is ``"auto"`` follows from the training data, and is kept in the attribute of the same
    name with a trailing underscore. Most work needs only the first few parameters. The others
    describe the data (``spatial_ndim`` to ``class_weight``), prediction (``spread`` to
    ``inference``), the model (``init`` to ``pairwise_depth``), and how it is learned (from
    ``objective`` on).

    Parameters
    ----------
    features : "pretrained", ImageFeatures or None, default=None
        ``None`` is the built-in filters. ``"pretrained"`` adds the features of DINOv2, with which
        a few strokes usually carry over to new images better. It needs the extra ``pretrained``,
        and one download.
    ignore_label : label, default=None
        The label of unlabelled pixels. They are neither trained on nor scored.
    n_jobs : int, default=None
        The number of threads; ``None`` is one and -1 is all. Results do not depend on it.
    random_state : int or RandomState, default=None
        Seeds the fit, and any sampling in :meth:`predict_proba` and :meth:`predict`.
    verbose : int, default=0
        Print the choices, the progress and the time left.

    spatial_ndim : {"auto", 1, 2, 3}, default="auto"
        1 for chains, 3 for volumes. ``"auto"`` means images, or a table when ``y`` has one label
        for each row of ``X``.
    channel_axis : int, default=-1
        The axis of one image that holds its channels, if it has any.
    label_style : {"auto", "dense", "strokes", "points"}, default="auto"
        How ``y`` was made. Strokes and polygons keep away from boundaries, and do not show the
        classes' shares of the area; points are scattered at random.
    classes : list, default=None
        Fixes ``classes_``, also with labels that ``y`` lacks.
    class_prior : list or dict, default=None
        The classes' true shares of the area, when the labelled pixels do not show them.
    class_weight : dict or "balanced", default=None
        How much each class counts in the loss.

    spread : float or None, default=0
        How strongly ``known`` pixels claim what is joined to them in the image. At 0 appearance
        decides, and a correction stays local; 1 cuts out the painted objects. With ``None`` they
        act through the factors alone, so that :meth:`predict`, :meth:`sample`, :meth:`energy` and
        :meth:`energy_bound` all use the same distribution. Changing it needs no refit.
    decoder : {"mpm", "trws", "annealing"}, default="mpm"
        What :meth:`predict` returns: each pixel's most probable class, or a labeling of low
        energy found by TRW-S or by simulated annealing.
    inference : {"auto", "mean_field", "bp", "gibbs"}, default="auto"
        How marginals are computed: by mean field, belief propagation or Gibbs sampling. It can be
        changed on a fitted field.

    init : estimator or "precomputed", default=None
        Probabilities to refine: the held-out ones of a classifier or of another field, or with
        ``"precomputed"`` the last ``n_classes`` channels of each image. Those should come from a
        model that was not trained on these images. A few clicks cannot outweigh them.
    stride : int or "auto", default="auto"
        The side of a site, in pixels. Results always have the image's resolution. ``"auto"``
        keeps thin structures, and is 1 when ``offsets`` lists any.
    n_stages : int or "auto", default="auto"
        The number of perceptrons before the boosted trees. Each also sees the marginals so far
        around a site. ``"auto"`` takes up to three, while held-out labels gain. With few labels,
        ``init``, pseudo-likelihood or a table it takes none, and 1 then means none too.
    n_estimators, max_depth, min_samples_leaf : int or "auto", default="auto"
        The number and size of the unary trees. With many labels they are boosted, so many and
        shallow, and are kept only as far as held-out labels gain. With few labels they are deep
        and random, and with pseudo-likelihood a few deep ones. ``max_depth=None`` means 64.
    offsets : list or "auto", default="auto"
        One entry for each factor type, counted in sites: an offset ``(dy, dx)``, whose negative
        is implied, or a tuple of offsets for order 3 or more. ``[]`` is the unary model. See
        :mod:`sklearn_dtf.neighborhoods`.
    pairwise_depth : int or "auto", default="auto"
        The depth of those factors' trees. 0 gives an MRF, whose interactions ignore the image.

    objective : {"auto", "marginal", "pseudolikelihood"}, default="auto"
        ``"marginal"`` is the log loss of the marginals that truncated inference gives;
        ``"pseudolikelihood"`` is the paper's. Asking for Gibbs sampling, a MAP decoder or order 3
        makes ``"auto"`` mean pseudo-likelihood, and so do labels that do not form regions.
    unary_sigma, pairwise_sigma : float or "auto", default="auto"
        The deviations of the Gaussian priors on the weights, against the loss summed over the
        sample. On strokes, where pairwise weights are not learned, ``pairwise_sigma`` scales them.
    max_samples : int or float, default=None
        The number, or share, of labelled sites sampled for training; by default 200,000. Memory in
        ``fit`` follows it, at about 10 kB for each.
    max_features : int, float, {"auto", "sqrt", "log2"} or None, default="auto"
        How many of its candidate tests a node of a unary tree tries. ``"auto"`` is an eighth. It
        is their square root on a few strokes, and that of the number of columns on a table.
    warm_start : bool, default=False
        With pseudo-likelihood, keep the ``pairwise_sigma_`` that the last fit searched for, if the
        offsets are the same. It changes nothing else.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, in the order of the marginals' columns.
    objective_, inference_, stride_, offsets_, pairwise_depth_, unary_sigma_, pairwise_sigma_
        The settings that were used.
    n_estimators_, max_depth_, min_samples_leaf_, n_stages_, label_style_, spatial_ndim_
        More of them. ``n_estimators_`` and ``n_stages_`` count what was kept, and are at least 1.
    features_ : ImageFeatures
        The features as fitted. A pretrained network has its revision, depths and zoom there.
    reach_, position_, normalize_
        The settings of ``features`` that were used.
    validation_score_ : float
        The mean IoU of the most probable class on held-out sites. It is NaN on a few strokes, with
        pseudo-likelihood, and where too little is labelled. On many strokes it is too high, as
        they are easier than the pixels between them.
    n_weights_ : int
        The number of weights in the model.
    feature_importances_ : ndarray of shape (n_features_in_,)
        Each channel's share in the trees' gains and in the linear and perceptron weights. An
        extractor's features belong to no channel, and are left out.
    init_ : estimator, "precomputed" or None
        The fitted ``init``.
    n_features_in_ : int
        The number of channels, or of a table's columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of a data frame's columns.

    References
    ----------
    S. Nowozin, C. Rother, S. Bagon, T. Sharp, B. Yao and P. Kohli, "Decision Tree Fields",
    ICCV 2011.

    Examples
    --------
    >>> from sklearn_dtf import DecisionTreeField
    >>> from sklearn_dtf.datasets import make_shapes
    >>> X, y = make_shapes(8, shape=(32, 32), random_state=0)
    >>> field = DecisionTreeField(n_estimators=40, random_state=0).fit(X[:6], y[:6])
    >>> field.predict(X[6:]).shape
    (2, 32, 32)
    >>> field.score(X[6:], y[6:]) > 0.8
    True
    """

    _saved_as = "field"
    objective_: str
    pairwise_sigma_: float

    def __init__(
        self,
        n_estimators: int | str = "auto",
        *,
        max_depth: int | str | None = "auto",
        min_samples_leaf: int | str = "auto",
        max_features: float | str | None = "auto",
        max_samples: float | None = None,
        features: ImageFeatures | str | None = None,
        offsets: Any = "auto",
        pairwise_depth: int | str = "auto",
        objective: str = "auto",
        unary_sigma: float | str = "auto",
        pairwise_sigma: float | str = "auto",
        inference: str = "auto",
        decoder: str = "mpm",
        n_stages: int | str = "auto",
        label_style: str = "auto",
        spread: float | None = 0,
        init: Any = None,
        stride: int | str = "auto",
        class_weight: Any = None,
        class_prior: Any = None,
        classes: Any = None,
        ignore_label: Any = None,
        spatial_ndim: int | str = "auto",
        channel_axis: int = -1,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.max_features = max_features
        self.max_samples = max_samples
        self.features = features
        self.offsets = offsets
        self.pairwise_depth = pairwise_depth
        self.objective = objective
        self.unary_sigma = unary_sigma
        self.pairwise_sigma = pairwise_sigma
        self.inference = inference
        self.decoder = decoder
        self.n_stages = n_stages
        self.label_style = label_style
        self.spread = spread
        self.init = init
        self.stride = stride
        self.class_weight = class_weight
        self.class_prior = class_prior
        self.classes = classes
        self.ignore_label = ignore_label
        self.spatial_ndim = spatial_ndim
        self.channel_axis = channel_axis
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def energy(self, X: Any, y: Any) -> NDArray[np.float64]:
        """Return the energy of a labeling of each image; lower is more probable.

        Parameters
        ----------
        X : list, array or lazy sequence of images
            As in :meth:`predict`.
        y : list, array or lazy sequence of label maps
            Read at the lattice points. Terms that involve an unlabelled point are left out.

        Returns
        -------
        energies : ndarray of shape (n_images,)
            For a table, one for each row.
        """
        labeller = self._labeller()

        def total(index: int, crop: Crop, labels: Known) -> Any:
            _, energies, on_lattice = labeller.problem(crop, labels, SERIAL)
            if on_lattice is None:
                raise ValueError("energy needs y: one label map for each image.")
            if self.spatial_ndim_:
                return energies.total(on_lattice)
            return _by_row(energies, on_lattice)

        return np.hstack(self._each_whole(X, y, "y", labeller, total))

    def energy_bound(self, X: Any, *, known: Any = None) -> NDArray[np.float64]:
        """Return TRW-S's lower bound on the energy of any labeling of each image.

        ``energy(X, labels) - energy_bound(X)`` is the most by which ``labels`` can miss the
        optimum. The factors must be pairwise.

        Parameters
        ----------
        X, known
            As in :meth:`predict`.

        Returns
        -------
        bounds : ndarray of shape (n_images,)
        """
        labeller = self._labeller()

        def bound(index: int, crop: Crop, fixed: Known) -> Any:
            _, energies, on_lattice = labeller.problem(crop, fixed, SERIAL)
            labels, least = trws(energies, on_lattice)
            return least if self.spatial_ndim_ else _by_row(energies, labels)

        return np.hstack(self._each_whole(X, known, "known", labeller, bound))

    def sample(
        self, X: Any, n_samples: int = 1, *, random_state: Any = None, known: Any = None
    ) -> Any:
        """Draw whole labelings by Gibbs sampling.

        Fit with ``objective="pseudolikelihood"`` for this: the marginal objective tunes the
        energies for its own inference, and their joint distribution is often too sure.

        Parameters
        ----------
        X, known
            As in :meth:`predict`.
        n_samples : int, default=1
            The number of labelings of each image.
        random_state : int or RandomState, default=None
            Seeds the sampler; by default the estimator's own ``random_state`` does.

        Returns
        -------
        samples : list or array
            For each image, labels of shape ``(n_samples, height, width)``.
        """
        labeller = self._labeller()
        check_int("n_samples", n_samples, 1)
        state = check_random_state(self.random_state if random_state is None else random_state)
        first_seed = int(state.randint(2**31 - 1))

        def draw(index: int, crop: Crop, fixed: Known) -> NDArray[Any]:
            drawn = self.classes_[labeller.samples(crop, fixed, n_samples, first_seed + index)]
            if crop.valid is not None:
                drawn = np.ma.array(drawn, mask=np.broadcast_to(~crop.valid, drawn.shape).copy())
            return drawn.reshape(n_samples, *crop.extent[3 - (self.spatial_ndim_ or 1) :])

        samples = self._each_whole(X, known, "known", labeller, draw, are_maps=True)
        if not self.spatial_ndim_:
            return samples[0].T
        return stack(samples, len(samples)) if is_array(X) else samples

    def _each_whole(
        self,
        X: Any,
        labels: Any,
        name: str,
        labeller: FieldLabeller,
        function: Callable[[int, Crop, Known], Any],
        are_maps: bool = False,
    ) -> list[Any]:
        """Apply ``function`` to each image in one piece, with the class indices of ``labels``."""
        images, channels = self._images(X), labeller.featurizer.channels
        targets = self._known(labels, images, name)

        def apply(index: int) -> Any:
            image = images[index]
            check_one_lattice(image, channels.step)
            label_map, window = known_labels(targets, index, image), whole(image.shape)
            indices = None if label_map is None else label_map.indices(window, self.classes_)
            result = function(index, image.read(window, channels.normalize), indices)
            if are_maps and image.turn is not None:
                return image.turn.back.apply(result, channel_axis=0)
            return result

        with Threads(self.n_jobs) as threads:
            results = threads.imap(apply, range(len(images)))
            return list(Progress(self.verbose).track(results, len(images), "images"))

    def _check_params(self) -> None:
        super()._check_params()
        check_field_params(self.get_params(deep=False))

    def _fit_table(self, X: Any, y: Any, sample_weight: Any, held_out: bool) -> Any:
        rows, labels, weights = read_rows(self, X, y, sample_weight)
        label_map = self._inputs([rows], [labels], [weights], SERIAL).targets[0]
        indices = label_map.indices(whole(label_map.shape), self.classes_).ravel()
        kept, summed, places = merge_rows(rows, indices, weights)
        result = self._fit_images([rows[kept]], [labels[kept]], [summed], held_out, self.classes_)
        if result is None:
            return None
        probabilities = self.predict_proba(X)
        of_kept = self._job(*result, self._labeller()).run()[0]
        probabilities[places >= 0] = of_kept[places[places >= 0]]
        return probabilities

    def _fit_images(
        self, X: Any, y: Any, sample_weight: Any, held_out: bool, classes: Any = None
    ) -> HeldOutImages | None:
        with Threads(self.n_jobs) as threads:
            inputs = self._inputs(X, y, sample_weight, threads, classes)
            run = self._new_run(threads)
            factors = class_factors(self.class_weight, self.class_prior, inputs.summary)
            self.init_, beliefs = fit_init(self, X, y, sample_weight, run.rng)
            images = inputs.images.with_beliefs(beliefs)
            inputs = replace(inputs, images=images, class_factors=factors)

            preview = read_preview(inputs)
            settings = resolve_settings(self.get_params(deep=False), inputs, preview, held_out)
            if self.warm_start:
                settings = self._with_earlier_sigma(settings)
            data, source = self._load(inputs, settings.layout, preview, run)
            outcome = RECIPES[settings.recipe](data, settings, run)

            self._save(source, field=to_plain(outcome.field))
            self._report(outcome, settings, inputs.summary.style, run.progress)
            self._save_conventions(images)
            if not held_out:
                return None
            return images, by_image(data, outcome.held_out, self._labeller(), len(images), run)

    def _with_earlier_sigma(self, settings: Settings) -> Settings:
        """Return the settings with the prior that the last fit found for the same factors."""
        offsets = write_offsets(settings.scopes, self.spatial_ndim_)
        earlier = [getattr(self, f"{name}_", None) for name in ("objective", "offsets")]
        is_searched = settings.recipe == "paper" and settings.pairwise_sigma is None
        if is_searched and earlier == ["pseudolikelihood", offsets]:
            return replace(settings, pairwise_sigma=self.pairwise_sigma_)
        return settings

    def _report(self, outcome: Outcome, settings: Settings, style: str, progress: Progress) -> None:
        """Set the attributes that tell what was chosen and fitted."""
        field, layout = outcome.field, settings.layout
        values = {
            "label_style": style,
            "objective": "pseudolikelihood" if settings.recipe == "paper" else "marginal",
            "stride": layout.stride,
            "reach": layout.reach,
            "position": layout.position,
            "normalize": "image" if layout.normalize else None,
            "n_stages": max(sum(unary.is_perceptron for unary in field.unaries), 1),
            "n_estimators": max(sum(unary.n_trees for unary in field.unaries), 1),
            "max_depth": settings.max_depth,
            "min_samples_leaf": settings.min_samples_leaf,
            "unary_sigma": settings.unary_sigma,
            "offsets": write_offsets(settings.scopes, self.spatial_ndim_),
            "pairwise_depth": settings.pairwise_depth,
            "pairwise_sigma": outcome.pairwise_sigma,
            "inference": settings.inference,
            "n_weights": field.n_weights,
            "validation_score": outcome.score,
        }
        for name, value in values.items():
            setattr(self, f"{name}_", value)
            progress.say(f"{name}_ = {value!r}")
        self.feature_importances_ = channel_importances(field, self.n_features_in_)

    def _images(self, X: Any) -> Images:
        images = super()._images(X)
        return images.with_beliefs(beliefs_from(self.init_, images.source, len(self.classes_)))

    def _labeller(self) -> FieldLabeller:
        field = from_plain(Field, self._saved("field"))
        field.check()
        self._check_lattice(field.featurizer.channels)
        require(field.n_classes == len(self.classes_), "its classes do not match its weights")
        check_choice("decoder", self.decoder, DECODER_NAMES)
        field = replace(field, inference=chosen_inference(field, self.inference, self.objective_))
        return FieldLabeller(field, self._source(), self.decoder, check_spread(self.spread))


def _by_row(energies: Energies, labels: NDArray[np.int32]) -> NDArray[np.float64]:
    """Return the energy of each row of a table, which has no factors."""
    chosen = np.take_along_axis(energies.unary, labels[..., None], axis=-1).ravel()
    return np.where(labels.ravel() == ABSENT, 0.0, chosen.astype(np.float64))
