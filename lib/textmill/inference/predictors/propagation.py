"""One step of label propagation, from feature nodes to a new text."""

from dataclasses import dataclass
from typing import Self

from textmill.core.archive import State
from textmill.core.arrays import replace_stored_values, stack_columns
from textmill.core.lazy import Array, Matrix, np
from textmill.inference.learner_spec import Learner
from textmill.inference.predictor import Inputs, Predictor
from textmill.inference.predictors.member import Member
from textmill.inference.predictors.rules import compute_label_evidence
from textmill.scale.scaler import Scaler


def compute_walk_probabilities(edges: Matrix, seeds: Array) -> tuple[Array, Array]:
    """Return Modified Adsorption's continuation and injection probabilities for each row's node.

    A node whose edge weights have high entropy is uninformative, so a random walk rarely continues
    through it. Injection ends the walk with the node's `seeds`.
    """
    degree = np.asarray(edges.sum(axis=1)).ravel().clip(1e-12)
    weighted_logs = replace_stored_values(edges, edges.data * np.log(edges.data.clip(1e-30)))
    entropy = (np.log(degree) - np.asarray(weighted_logs.sum(axis=1)).ravel() / degree).clip(0)
    continuation = np.log(2) / np.log(2 + np.exp(entropy))
    # The lower bound preserves the seed of a node with at most one edge, whose entropy is 0.
    injection = seeds.any(axis=1) * (1 - continuation) * np.sqrt(entropy.clip(0.1))
    total = np.maximum(continuation + injection, 1)
    return continuation / total, injection / total


def normalise_rows(evidence: Array) -> Array:
    """Return `evidence` with each non-zero row scaled to sum to 1."""
    return evidence / evidence.sum(axis=1, keepdims=True).clip(1e-30)


@dataclass
class GraphPredictor(Predictor):
    """Scores a new text as an extra node, connected to feature nodes whose labels are fixed."""

    learner: Learner
    scalers: list[Scaler]
    members: list[Member]
    classes: list[str]
    labels: Array  # feature nodes by classes
    continue_probability: Array  # of each feature node
    mass: Array  # of each class, for class mass normalisation

    @classmethod
    def from_state(cls, learner: Learner, state: State) -> Self:
        scalings = {scaling.name: scaling for scaling in learner.inputs}
        scalers = [Scaler(scalings[name], **fitted) for name, fitted in state["scalers"].items()]
        members = list(map(Member.load, state.get("members", ())))
        nodes = [state[key] for key in ("classes", "labels", "onward", "mass")]
        return cls(learner, scalers, members, *nodes)

    def scores(self, inputs: Inputs) -> Array:
        options = self.learner.step.options
        edges = abs(stack_columns([inputs.scaled(scaler) for scaler in self.scalers]))
        seeds = normalise_rows(compute_label_evidence(self.learner, inputs, self.classes))
        continuation, injection = compute_walk_probabilities(edges, seeds)
        # An edge counts in both directions, weighted by its source's continuation probability.
        incoming_weights = edges.data * self.continue_probability[edges.indices]
        neighbour_labels = replace_stored_values(edges, incoming_weights) @ self.labels
        neighbour_labels += continuation[:, None] * (edges @ self.labels)
        labels = injection[:, None] * seeds + options["smoothness"] * neighbour_labels
        log_scores = np.log(normalise_rows(labels / self.mass + 1e-12) + 1e-3)
        if self.members:
            member_probabilities = [member.predict_proba(inputs) for member in self.members]
            member_log_scores = np.log(np.mean(member_probabilities, axis=0) + 1e-9)
            log_scores = options["graph_weight"] * log_scores + member_log_scores
        return log_scores / 2

    def state(self) -> State:
        scalers = {scaler.scaling.name: scaler.state() for scaler in self.scalers}
        nodes = {"labels": self.labels, "onward": self.continue_probability, "mass": self.mass}
        members = [member.state() for member in self.members]
        return {"scalers": scalers, "members": members, "classes": self.classes} | nodes
