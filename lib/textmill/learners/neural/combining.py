"""Weighting the network against the linear model by their loss on validation rows."""

from dataclasses import dataclass

from textmill.core.lazy import Array, np, special
from textmill.inference.predictors.tuned import combine_scores
from textmill.tasks.base import Task

_FACTOR_PENALTY = 3.0  # L2 penalty towards equal factors, which matters only with few rows


@dataclass
class ValidationLoss:
    """The loss of scores on fixed targets. It has lower variance than any evaluation measure."""

    task: Task
    targets: Array
    weights: Array

    def compute_losses(self, scores: Array) -> Array:
        """Return each row's weighted loss: squared error, or softmax or binary cross-entropy."""
        if self.task.continuous:
            return (
                self.weights * np.square(scores[:, 0] - self.targets) / (self.targets.var() + 1e-12)
            )
        logits = 2 * scores.astype(float)
        if self.task.exclusive:
            return (
                -self.weights
                * special.log_softmax(logits, axis=1)[np.arange(len(logits)), self.targets]
            )
        return self.weights * (np.logaddexp(0, logits) - logits * self.targets).sum(axis=1)

    def fit_factors(self, member_scores: list[Array], rows: Array | slice = slice(None)) -> Array:
        """Return the factor for each member that minimises the combined scores' loss on `rows`."""
        from scipy.optimize import minimize

        uniform = np.full(len(member_scores), 1 / len(member_scores))

        def compute_objective(factors: Array) -> float:
            return (
                self.compute_losses(combine_scores(factors, member_scores))[rows].sum()
                + _FACTOR_PENALTY * np.square(factors - uniform).sum()
            )

        return minimize(compute_objective, uniform, bounds=[(0, 10)] * len(member_scores)).x

    def compute_cross_validated_loss(self, member_scores: list[Array]) -> float:
        """Return the mean loss of each half of the rows under factors fitted on the other half."""
        is_even = np.arange(len(self.targets)) % 2 == 0
        losses = (
            self.compute_losses(
                combine_scores(self.fit_factors(member_scores, ~mask), member_scores)
            )[mask]
            for mask in (is_even, ~is_even)
        )
        return float(np.concatenate(list(losses)).mean())
