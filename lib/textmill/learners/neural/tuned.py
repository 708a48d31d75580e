"""The learner that fine-tunes an encoder's upper layers and combines them with a linear model."""

from typing import Annotated

from msgspec import Meta

from textmill.components.fingerprint import compute_digest, get_module_hash, make_store_key
from textmill.components.registry import named, register
from textmill.core.archive import State
from textmill.core.errors import TextmillError, make_missing_extra_error
from textmill.core.lazy import Array, np
from textmill.inference.learner_spec import Learner
from textmill.inference.predictor import Predictor
from textmill.inference.predictors.frozen_layers import FrozenLayers
from textmill.inference.predictors.tuned import TunedPredictor, WindowConfig
from textmill.learners.composite.members import fit_member
from textmill.learners.neural.combining import ValidationLoss
from textmill.learners.protocol import LINEAR, Fallback, Fold, Method
from textmill.resources.conversion import load_stripped_graph
from textmill.resources.encoder import Encoder

_MAX_SPECIAL_TOKENS = 4  # in a pair, for the RoBERTa family
Count = Annotated[int, Meta(ge=1)]
Positive = Annotated[float, Meta(gt=0)]


@register("learner", "tuned", texts=True, threads=True, once=True, with_linear=True, cost=200)
class FineTuningMethod(Method):
    """Fine-tunes `depth` layers of an encoder above its `frozen` ones, and combines them with a
    linear model of the blocks. A long text is split into at most `pieces` windows of `piece`
    subwords. `minutes` is a time budget, met by reducing the epochs and then the texts."""

    def __init__(
        self,
        learner: Learner,
        *,
        encoder: Encoder = named("FacebookAI/roberta-base:model.safetensors"),
        frozen: Count = 6,
        depth: Count = 2,
        rate: Positive = 1e-4,
        epochs: Count | None = None,
        batch: Count = 32,
        piece: Annotated[int, Meta(ge=8, le=250)] = 126,
        pieces: Count = 2,
        minutes: Positive | None = None,
        seed: Annotated[int, Meta(ge=0)] = 0,
    ) -> None:
        super().__init__(learner)
        self.encoder, self.frozen, self.depth = encoder, frozen, depth
        self.piece, self.pieces = piece, pieces
        self.schedule: State = {
            "rate": rate,
            "epochs": epochs,
            "batch": batch,
            "minutes": minutes,
            "seed": seed,
        }

    def fit(self, fold: Fold) -> Predictor:
        try:
            import transformers  # noqa: F401

            from textmill.learners.neural import network
        except ImportError:
            raise make_missing_extra_error("The learner 'tuned'", "tune") from None
        encoder, store = self.encoder, fold.resource_loader.store
        if encoder.paths[0].suffix == ".onnx":
            raise TextmillError(
                "learner.encoder: an ONNX model cannot be fine-tuned. Specify its weights, as in "
                "ID:model.safetensors."
            )

        def check_split() -> State:
            network.Network(encoder.checkpoint, self.frozen, self.depth, 1).check_split()
            return {}

        split_settings = [encoder.state["checksum"], self.frozen, self.depth]
        store.get_or_compute(
            make_store_key(get_module_hash(network.__name__), split_settings), check_split
        )
        stripped_graph = load_stripped_graph(encoder.checkpoint, self.frozen, intermediate=True)
        frozen = FrozenLayers(encoder, stripped_graph, store)
        max_piece = stripped_graph["max_tokens"] - _MAX_SPECIAL_TOKENS
        if fold.inputs.has_spans or fold.inputs.text_count > 1:
            max_piece //= 2
        window_config = WindowConfig(fold.inputs.has_spans, min(self.piece, max_piece), self.pieces)
        validation = fold.validation
        validation_loss = (
            ValidationLoss(fold.task, validation.targets, validation.weights)
            if validation
            else None
        )
        graph = self._train_network(fold, frozen, window_config, validation_loss)
        linear = fit_member(self.learner.members[LINEAR], fold)
        predictor = TunedPredictor(linear, frozen, window_config, graph, [0.5, 0.5])
        if fold.validation and validation_loss:
            member_scores = predictor.compute_member_scores(fold.validation.inputs)
            predictor.factors = validation_loss.fit_factors(member_scores).tolist()
            combined_loss = validation_loss.compute_cross_validated_loss(member_scores)
            linear_loss = validation_loss.compute_cross_validated_loss(member_scores[:1])
            predictor.adds_nothing = combined_loss >= linear_loss
        elif len(fold.rows) <= 2 * len(fold.task.classes):  # little more than the class names
            predictor.factors, predictor.adds_nothing = [1.0, 0.0], True
        return predictor

    def _train_network(
        self,
        fold: Fold,
        frozen: FrozenLayers,
        window_config: WindowConfig,
        validation_loss: ValidationLoss | None,
    ) -> Array:
        """Return the trained ONNX graph. It is cached separately from the linear model, so that
        changing the blocks does not retrain it."""
        import torch

        from textmill.learners.neural import training
        from textmill.learners.neural.network import Network

        tokenizer, store = self.encoder.tokenizer, fold.resource_loader.store
        example_sets = [
            training.Examples(
                window_config.build_windows(tokenizer, fold.inputs),
                ValidationLoss(fold.task, fold.targets, fold.weights),
            )
        ]
        if fold.validation and validation_loss:
            example_sets.append(
                training.Examples(
                    window_config.build_windows(tokenizer, fold.validation.inputs), validation_loss
                )
            )
        data_identity = [
            [
                [[window.key for window in row] for row in examples.windows],
                examples.loss.targets.tolist(),
                examples.loss.weights.tolist(),
            ]
            for examples in example_sets
        ]
        settings = [frozen.key, self.depth, self.schedule, fold.task.shape, len(fold.task.classes)]
        key = make_store_key(
            get_module_hash(training.__name__), settings, compute_digest(data_identity)
        )

        checkpoint_key = key and f"{key}-checkpoint"

        def train_graph() -> State:
            previous_thread_count = torch.get_num_threads()
            torch.set_num_threads(fold.inputs.workers)
            try:
                network = Network(
                    self.encoder.checkpoint, self.frozen, self.depth, len(fold.task.classes)
                )
                trainer = training.Trainer(
                    network,
                    frozen,
                    example_sets[0],
                    training.Schedule(**self.schedule),
                    fold.inputs.workers,
                )
                graph = trainer.train(
                    example_sets[1] if validation_loss else None, store, checkpoint_key
                )
            finally:
                torch.set_num_threads(previous_thread_count)
            return {"graph": np.frombuffer(graph, np.uint8)}

        graph = store.get_or_compute(key, train_graph)["graph"]
        store.delete_entry(checkpoint_key)
        return graph

    def choose_fallback(self, state: State) -> Fallback | None:
        if not state["adds_nothing"]:
            return None
        reason = "Tuning did not beat the linear model, so that is saved."
        return Fallback(self.learner.members[LINEAR], reason)

    def load(self, state: State) -> Predictor:
        return TunedPredictor.from_state(self.learner, state)
