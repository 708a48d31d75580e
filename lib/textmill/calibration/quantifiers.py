"""Quantification: estimation of the class prevalences in a set of texts.

Every estimate is a function of two mean vectors: the fraction of rows predicted as each class, and
the mean probability of each class.
"""

from dataclasses import dataclass, replace

from textmill.core.errors import TextmillError
from textmill.core.lazy import Array, np
from textmill.measures.base import EvalPrediction, Measure
from textmill.measures.shares import compute_topic_means
from textmill.tasks.base import LARGE_CLASS_COUNT

METHODS = {
    "count": "classify and count",
    "probabilistic": "the mean probability",
    "adjusted": "counts, corrected by the held-out error rates",
    "probabilistic_adjusted": "mean probabilities, corrected by the held-out ones of each class",
    "blend": "the mean of probabilistic and probabilistic_adjusted",
}
DEFAULT_METHOD = "blend"
_MIN_TOPICS = 5


def build_quantifier_inputs(predicted_labels: Array, posteriors: Array) -> Array:
    """Return each row's one-hot predicted label, followed by its class probabilities."""
    return np.hstack([predicted_labels[:, None] == np.arange(posteriors.shape[1]), posteriors])


@dataclass
class Quantifier:
    """A prevalence estimator. Its field names are part of the saved model format."""

    method: str
    rates: Array  # for each gold class, the mean quantifier inputs of its held-out rows

    @classmethod
    def fit(
        cls, held_out: EvalPrediction, posteriors: Array, measure: Measure, method: str
    ) -> Quantifier:
        """Return a quantifier fitted on the `held_out` predictions and their `posteriors`.

        `method` is a key of METHODS, or "auto" for the one with the lowest error on the held-out
        topics.
        """
        class_count = posteriors.shape[1]
        if class_count > LARGE_CLASS_COUNT:
            return cls("count" if method == "count" else "probabilistic", np.zeros((0, 0)))
        inputs = build_quantifier_inputs(held_out.decisions, posteriors)
        # One perfectly predicted row per class keeps the rates of unseen classes defined.
        padded_inputs = np.vstack([inputs, np.tile(np.eye(class_count), 2)])
        quantifier = cls(
            method,
            compute_topic_means(padded_inputs, np.append(held_out.gold, np.arange(class_count))),
        )
        if method != "auto":
            return quantifier
        if held_out.topics is None or held_out.topics.max(initial=0) + 1 < _MIN_TOPICS:
            return replace(quantifier, method=DEFAULT_METHOD)
        error_measure = measure if measure.traits.topics else Measure.from_name("ae")
        means = compute_topic_means(inputs, held_out.topics)
        errors = {
            candidate: error_measure.score(
                replace(held_out, shares=quantifier.estimate_prevalences(means, candidate))
            )
            for candidate in METHODS
        }
        return replace(quantifier, method=min(errors, key=errors.__getitem__))

    def estimate_prevalences(self, means: Array, method: str | None = None) -> Array:
        """Return the class prevalences for each row of `means`, which are mean quantifier inputs.

        `method` overrides the fitted method.
        """
        predicted_fractions, mean_probabilities = np.split(means, 2, axis=-1)
        count_rates, probability_rates = np.split(self.rates, 2, axis=1)
        match method or self.method:
            case "count":
                return predicted_fractions
            case "probabilistic":
                return mean_probabilities
            case _ if not len(self.rates):
                raise TextmillError(
                    f"With over {LARGE_CLASS_COUNT} classes, the methods are count and "
                    "probabilistic."
                )
            case "adjusted":
                return _solve_mixture(predicted_fractions, count_rates)
            case "probabilistic_adjusted":
                return _solve_mixture(mean_probabilities, probability_rates)
        return (mean_probabilities + _solve_mixture(mean_probabilities, probability_rates)) / 2

    def compute_intervals(self, inputs: Array, method: str | None = None) -> Array:
        """Return the lower and upper 95% bootstrap bounds on the prevalences of one set of texts.

        `inputs` holds the quantifier inputs of its rows, which are resampled in at most 500
        batches.
        """
        rng = np.random.default_rng(0)
        batches = np.array_split(rng.permutation(len(inputs)), min(len(inputs), 500))
        sums = np.array([inputs[batch].sum(axis=0) for batch in batches])
        sizes = np.array(list(map(len, batches)))
        draws = rng.multinomial(len(batches), np.full(len(batches), 1 / len(batches)), 400)
        return np.quantile(
            self.estimate_prevalences(draws @ sums / (draws @ sizes)[:, None], method),
            [0.025, 0.975],
            axis=0,
        )


def _solve_mixture(observed: Array, rates: Array) -> Array:
    """Return the prevalences whose mixture of `rates` gives `observed`.

    Expectation-maximisation updates keep the result a probability distribution.
    """
    prevalences = np.full_like(observed, 1 / len(rates))
    for _ in range(100):
        prevalences *= (observed / (prevalences @ rates + 1e-12)) @ rates.T
    return prevalences / prevalences.sum(axis=-1, keepdims=True)
