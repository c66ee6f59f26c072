"""A network with one hidden layer: trained by scikit-learn, kept and run as plain arrays."""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from visctx.backend.threads import one_blas_thread

_HIDDEN = 64
_BATCH = 256
_STEPS = 2500
_MAX_EPOCHS = 100
_PRIOR = 7.0  # precision of the weights' Gaussian prior, so less data gives a plainer model
_ROWS_AT_ONCE = 2**14


@dataclass(frozen=True, eq=False)
class Network:
    """Maps standardised cues and a class to the logit that a detection is true."""

    cue_weights: np.ndarray  # (cues, hidden)
    class_weights: np.ndarray  # (classes, hidden), the bias included
    out_weights: np.ndarray  # (hidden,)
    out_bias: np.ndarray  # (1,)

    @classmethod
    def train(
        cls, cues: np.ndarray, label: np.ndarray, true: np.ndarray, slots: np.ndarray, seed: int
    ) -> "Network":
        """Train within `training()`. Class `k` uses the one-hot input ``slots[k]``."""
        from sklearn.neural_network import MLPClassifier

        if true.all() or not true.any():
            return cls(np.zeros((cues.shape[1], 1)), np.zeros((len(slots), 1)), *np.zeros((2, 1)))
        batch = min(_BATCH, len(cues))
        epochs = min(math.ceil(_STEPS * batch / len(cues)), _MAX_EPOCHS)
        model = MLPClassifier(
            (_HIDDEN,),
            alpha=_PRIOR * batch / len(cues),
            batch_size=batch,
            learning_rate_init=0.002,
            max_iter=epochs,
            n_iter_no_change=epochs,
            random_state=seed,
        )
        model.fit(np.hstack([cues, np.eye(slots.max() + 1, dtype=np.float32)[slots[label]]]), true)
        first, by_slot = np.split(model.coefs_[0], [cues.shape[1]])
        bias, out_bias = model.intercepts_
        return cls(first, by_slot[slots] + bias, model.coefs_[1][:, 0], out_bias)

    @classmethod
    def mean(cls, members: Sequence["Network"]) -> "Network":
        """The mean of several networks is one wider network."""
        return cls(
            np.hstack([member.cue_weights for member in members]),
            np.hstack([member.class_weights for member in members]),
            np.hstack([member.out_weights for member in members]) / len(members),
            np.mean([member.out_bias for member in members], axis=0),
        )

    def logits(self, cues: np.ndarray, label: np.ndarray) -> np.ndarray:
        """Columns beyond the network's own cues are not read."""
        logits, weights = np.empty(len(cues)), self.cue_weights.astype(float)
        for start in range(0, len(cues), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            hidden = cues[rows, : len(weights)] @ weights + self.class_weights[label[rows]]
            logits[rows] = np.maximum(hidden, 0) @ self.out_weights
        return logits + self.out_bias


@contextmanager
def training() -> Iterator[None]:
    """One BLAS thread per network, so that results do not depend on the number of cores."""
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
