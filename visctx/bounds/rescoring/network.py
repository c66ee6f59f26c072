"""A network with one hidden layer: trained by scikit-learn, kept and run as plain arrays."""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from visctx.backend.threads import one_blas_thread

_HIDDEN_UNITS = 64
_BATCH = 256
_STEPS = 2500
_MAX_EPOCHS = 100
_PRIOR = 7.0  # precision of the weights' Gaussian prior, so less data gives a simpler model
_ROWS_AT_ONCE = 2**14


@dataclass(frozen=True, eq=False)
class Network:
    """Maps standardised features and a class to a detection's logit of being a true positive."""

    feature_weights: np.ndarray  # (features, hidden)
    class_weights: np.ndarray  # (classes, hidden), the bias included
    out_weights: np.ndarray  # (hidden,)
    out_bias: np.ndarray  # (1,)

    @classmethod
    def train(
        cls, x: np.ndarray, label: np.ndarray, is_tp: np.ndarray, inputs: np.ndarray, seed: int
    ) -> "Network":
        """Train on the features `x`. Call this within `training()`.

        The network also reads the class, for which class `k` sets the one-hot input ``inputs[k]``.
        """
        from sklearn.neural_network import MLPClassifier

        if is_tp.all() or not is_tp.any():
            return cls(np.zeros((x.shape[1], 1)), np.zeros((len(inputs), 1)), *np.zeros((2, 1)))
        batch = min(_BATCH, len(x))
        epochs = min(math.ceil(_STEPS * batch / len(x)), _MAX_EPOCHS)
        model = MLPClassifier(
            (_HIDDEN_UNITS,),
            alpha=_PRIOR * batch / len(x),
            batch_size=batch,
            learning_rate_init=0.002,
            max_iter=epochs,
            n_iter_no_change=epochs,
            random_state=seed,
        )
        one_hot = np.eye(inputs.max() + 1, dtype=np.float32)[inputs[label]]
        model.fit(np.hstack([x, one_hot]), is_tp)
        first, by_input = np.split(model.coefs_[0], [x.shape[1]])
        bias, out_bias = model.intercepts_
        return cls(first, by_input[inputs] + bias, model.coefs_[1][:, 0], out_bias)

    @classmethod
    def mean(cls, members: Sequence["Network"]) -> "Network":
        """Return one wider network, whose logit is the mean of its members'."""
        return cls(
            np.hstack([member.feature_weights for member in members]),
            np.hstack([member.class_weights for member in members]),
            np.hstack([member.out_weights for member in members]) / len(members),
            np.mean([member.out_bias for member in members], axis=0),
        )

    def logits(self, features: np.ndarray, label: np.ndarray) -> np.ndarray:
        """Return one logit per row. A network trained on fewer features reads only the first."""
        logits, weights = np.empty(len(features)), self.feature_weights.astype(float)
        for start in range(0, len(features), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            hidden = features[rows, : len(weights)] @ weights + self.class_weights[label[rows]]
            logits[rows] = np.maximum(hidden, 0) @ self.out_weights
        return logits + self.out_bias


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
