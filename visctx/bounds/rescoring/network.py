"""A network with one hidden layer: trained by scikit-learn, kept and run as plain arrays."""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

from visctx.backend.threads import one_blas_thread

_HIDDEN_UNITS = 24
_BATCH = 256
_EPOCHS, _MAX_EPOCHS = 10, 100
_LEAST_STEPS, _MOST_STEPS = 400, 2000
# Each phase's share of those epochs, and its learning rate.
_PHASES = ((1, 0.005), (1 / 3, 0.0006))
# The precision of the weights' Gaussian prior, so that less data gives a simpler model, and the
# value of a class's input, so that a small one keeps the classes alike. Ten IoU thresholds need
# more shrinkage than one, since their labels largely repeat each other.
_FOR_ONE_OUTPUT, _FOR_TEN = (10.0, 1.5), (180.0, 0.5)
_MANY_ROWS = 10_000  # with fewer, the ten's full prior would hide even a strong effect
_FEW_DETECTIONS = 20
_ROWS_AT_ONCE = 2**14


@dataclass(frozen=True, eq=False)
class Network:
    """Maps standardised features and a class to how likely a detection is to be a true positive.

    It has one output for each IoU threshold that it was trained for.
    """

    feature_weights: np.ndarray  # (features, hidden)
    class_weights: np.ndarray  # (classes, hidden), the bias included
    out_weights: np.ndarray  # (hidden, outputs)
    out_bias: np.ndarray  # (outputs,)

    @classmethod
    def train(
        cls, x: np.ndarray, label: np.ndarray, is_tp: np.ndarray, inputs: np.ndarray, seed: int
    ) -> "Network":
        """Train on the features `x`, with `is_tp` of shape (rows, outputs), within `training()`.

        The network also reads the class, for which class `k` sets the one-hot input ``inputs[k]``.
        """
        from sklearn.neural_network import MLPClassifier

        outputs = is_tp.shape[1]
        if is_tp.all() or not is_tp.any():
            shapes = (x.shape[1], 1), (len(inputs), 1), (1, outputs), outputs
            return cls(*map(np.zeros, shapes))
        prior, class_input = _FOR_ONE_OUTPUT if outputs == 1 else _FOR_TEN
        prior *= min(math.sqrt(len(x) / _MANY_ROWS), 1) if outputs > 1 else 1
        batch = min(_BATCH, len(x))
        steps = min(max(_EPOCHS * len(x) / batch, _LEAST_STEPS), _MOST_STEPS)
        epochs = min(steps * batch / len(x), _MAX_EPOCHS)
        model = MLPClassifier(
            (_HIDDEN_UNITS,),
            alpha=prior * batch / len(x),
            batch_size=batch,
            n_iter_no_change=2 * _MAX_EPOCHS,
            random_state=seed,
            warm_start=True,
        )
        one_hot = class_input * np.eye(inputs.max() + 1, dtype=np.float32)
        rows = np.hstack([x, one_hot[inputs[label]]])
        # AP is a mean over classes, so the detections of a rare class count for more.
        weights = np.maximum(np.bincount(label), _FEW_DETECTIONS)[label].astype("f4") ** -0.5
        for share, rate in _PHASES:
            model.set_params(max_iter=math.ceil(share * epochs), learning_rate_init=rate)
            model.fit(rows, is_tp if outputs > 1 else is_tp[:, 0], weights / weights.mean())
        first, by_input = np.split(model.coefs_[0], [x.shape[1]])
        bias, out_bias = model.intercepts_
        return cls(first, class_input * by_input[inputs] + bias, model.coefs_[1], out_bias)

    @classmethod
    def mean(cls, members: Sequence["Network"]) -> "Network":
        """Return one wider network, whose logits are the means of its members'."""
        return cls(
            np.hstack([member.feature_weights for member in members]),
            np.hstack([member.class_weights for member in members]),
            np.vstack([member.out_weights for member in members]) / len(members),
            np.mean([member.out_bias for member in members], axis=0),
        )

    def logits(self, features: np.ndarray, label: np.ndarray) -> np.ndarray:
        """Return each row's logit of the share of the thresholds at which it is a true positive.

        A network that was trained on fewer features reads only the first.
        """
        outputs, weights = np.empty((len(features), len(self.out_bias))), self._double_weights
        for start in range(0, len(features), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            hidden = features[rows, : len(weights)].astype(float) @ weights
            hidden += self.class_weights[label[rows]]
            outputs[rows] = np.maximum(hidden, 0, out=hidden) @ self.out_weights
        outputs = (outputs + self.out_bias).clip(-500, 500)
        return np.log(expit(outputs).sum(axis=1) / expit(-outputs).sum(axis=1))

    @cached_property
    def _double_weights(self) -> np.ndarray:
        """In double precision, a row's result does not depend on the rows that come with it."""
        return self.feature_weights.astype(float)


@contextmanager
def training() -> Iterator[None]:
    """Use one BLAS thread per network, so that results do not depend on the number of cores."""
    from sklearn.exceptions import ConvergenceWarning

    with one_blas_thread(), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # the number of steps is fixed
        # scikit-learn answers Ctrl-C with a warning and a half-trained network.
        warnings.filterwarnings("error", "Training interrupted")
        try:
            yield
        except UserWarning as stop:
            if "Training interrupted" in str(stop):
                raise KeyboardInterrupt from None
            raise
