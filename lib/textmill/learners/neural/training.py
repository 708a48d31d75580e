"""Training the upper layers on cached hidden states, with a time budget and checkpoints."""

import copy
import io
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import torch

from textmill.core.archive import State
from textmill.core.lazy import Array, np
from textmill.inference.predictors.frozen_layers import FrozenLayers
from textmill.inference.predictors.windows import Window
from textmill.learners.neural.combining import ValidationLoss
from textmill.learners.neural.network import Network
from textmill.runtime.progress import print_progress_message
from textmill.runtime.store import Store
from textmill.scale.base import count_nonzero_rows

_HEAD_LEARNING_RATE = 1e-3
_WARM_UP_FRACTION = 0.06
_MIN_STEPS, _TARGET_STEPS, _MAX_EPOCHS = 60, 1200, 4
_BATCHES_PER_BUCKET = 30
_CHECKPOINT_INTERVAL_SECONDS = 45
_PROBE_WINDOW_COUNT = 64
Rows = Sequence[list[Window]]


@dataclass
class Examples:
    windows: Rows
    loss: ValidationLoss  # holds their targets and weights


@dataclass
class Schedule:
    rate: float
    epochs: int | None
    batch: int
    minutes: float | None
    seed: int


class Trainer:
    def __init__(
        self,
        network: Network,
        frozen: FrozenLayers,
        examples: Examples,
        schedule: Schedule,
        workers: int,
    ) -> None:
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        self.network, self.frozen, self.workers = network.to(self.device), frozen, workers
        self.examples, self.schedule, self.task = examples, schedule, examples.loss.task
        # `output * scale + shift` is a score on the scale of a linear model's.
        targets, self.shift, self.scale = examples.loss.targets, 0.0, 0.5
        if self.task.continuous:
            self.shift, self.scale = float(targets.mean()), float(targets.std()) + 1e-9
            targets = (targets[:, None] - self.shift) / self.scale
        self.targets = torch.tensor(
            targets, dtype=torch.int64 if self.task.exclusive else torch.float32, device=self.device
        )
        self.weights = torch.tensor(examples.loss.weights, dtype=torch.float32, device=self.device)
        groups = [
            {"params": list(network.model.parameters()), "lr": schedule.rate},
            {"params": list(network.head.parameters()), "lr": _HEAD_LEARNING_RATE},
        ]
        self.rates = [schedule.rate, _HEAD_LEARNING_RATE]
        self.optimiser = torch.optim.AdamW(groups, fused=True)

    def _pool_batch(self, rows: Rows) -> Any:
        """Return each row's vector: the mean over its windows."""
        states = list(self.frozen.compute_states(_flatten_windows(rows), self.workers))
        padded = np.zeros((len(states), max(map(len, states)), states[0].shape[1]), np.float16)
        for index, values in enumerate(states):
            padded[index, : len(values)] = values
        mask = torch.arange(padded.shape[1]) < torch.tensor(list(map(len, states)))[:, None]
        with torch.autocast(self.device, torch.bfloat16, _has_bfloat16(self.device)):
            inputs = torch.from_numpy(padded).to(self.device).float()
            pooled = self.network.compute_vectors(inputs, mask.to(self.device).long())
        return torch.stack([values.mean(dim=0) for values in pooled.split(list(map(len, rows)))])

    @torch.no_grad()  # type: ignore[untyped-decorator]
    def _compute_vectors(self, rows: Rows) -> Any:
        order = np.argsort([len(row[0].ids) for row in rows], kind="stable")
        batches = np.array_split(order, math.ceil(len(order) / 32))
        vectors = [self._pool_batch([rows[index] for index in batch.tolist()]) for batch in batches]
        return torch.cat(vectors)[order.argsort()]

    def _compute_loss(self, batch: Array) -> Any:
        logits = self.network.compute_scores(self._pool_batch(self._get_rows(batch)))
        targets, functional = self.targets[batch], torch.nn.functional
        if self.task.continuous:
            losses = (logits - targets).square().sum(dim=1)
        elif self.task.exclusive:
            losses = functional.cross_entropy(logits, targets, reduction="none")
        else:
            losses = functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
            losses = losses.sum(dim=1)
        return (losses * self.weights[batch]).mean()

    def _get_rows(self, indices: Array) -> Rows:
        return [self.examples.windows[index] for index in indices]

    def _make_batches(self, rows: Array, epoch: int) -> list[Array]:
        """Return shuffled batches of row indices, bucketed by length to reduce padding."""
        generator = np.random.default_rng([self.schedule.seed, epoch])
        batch_size = self._get_batch_size(len(rows))
        bucket_size = batch_size * _BATCHES_PER_BUCKET
        lengths = np.array([len(row[0].ids) for row in self.examples.windows])
        shuffled = generator.permutation(rows)
        batches: list[Array] = []
        for bucket in np.split(shuffled, range(bucket_size, len(rows), bucket_size)):
            by_length = bucket[lengths[bucket].argsort(kind="stable")]
            batches += np.split(by_length, range(batch_size, len(bucket), batch_size))
        return [batches[index] for index in generator.permutation(len(batches))]

    def _get_batch_size(self, row_count: int) -> int:
        return min(self.schedule.batch, max(row_count // 16, 8))

    def _plan_training(self, validation_rows: Rows) -> State:
        """Return the `rows` and `epochs` that fit the time budget, and the estimated `seconds`."""
        windows, schedule = self.examples.windows, self.schedule
        epoch_steps = math.ceil(len(windows) / self._get_batch_size(len(windows)))
        target_epochs = np.clip(round(_TARGET_STEPS / epoch_steps), 2, _MAX_EPOCHS)
        epochs = schedule.epochs or int(max(target_epochs, math.ceil(_MIN_STEPS / epoch_steps)))
        rows = np.random.default_rng(schedule.seed).permutation(len(windows))
        frozen_time, step_time = self._measure_token_times(rows)
        frozen_seconds = frozen_time * self._count_uncached_tokens(windows)
        epoch_seconds = step_time * _count_tokens(windows)
        validation_seconds = (
            frozen_time * self._count_uncached_tokens(validation_rows)
            + step_time * _count_tokens(validation_rows) * epochs / 3
        )
        fraction = 1.0
        if schedule.minutes:
            budget = max(60 * schedule.minutes - validation_seconds, 6 * schedule.minutes)
            epochs = int(np.clip((budget - frozen_seconds) // epoch_seconds, 1, epochs))
            fraction = min(budget / (frozen_seconds + epoch_seconds), 1.0)
        row_count = max(int(fraction * len(rows)), min(len(rows), schedule.batch))
        return {
            "rows": np.sort(rows[:row_count]),
            "epochs": epochs,
            "seconds": validation_seconds + fraction * (frozen_seconds + epochs * epoch_seconds),
        }

    def _count_uncached_tokens(self, rows: Rows) -> int:
        return _count_tokens([self.frozen.find_missing_windows(_flatten_windows(rows))])

    def _measure_token_times(self, rows: Array) -> tuple[float, float]:
        """Return the seconds per token in the frozen layers, and in a training step."""
        uncached = self.frozen.find_missing_windows(_flatten_windows(self.examples.windows))
        probe = uncached[:_PROBE_WINDOW_COUNT]
        list(self.frozen.compute_states(probe[:1], 1))  # warm up, to exclude the loading time
        start = time.perf_counter()
        sum(self.frozen.store_states(probe, self.workers))
        frozen_time = (time.perf_counter() - start) / max(_count_tokens([probe]), 1)
        batches = self._make_batches(rows, 0)[:5]
        batch_windows = _flatten_windows(self._get_rows(np.concatenate(batches)))
        sum(self.frozen.store_states(batch_windows, self.workers))
        step_times = []
        for batch in batches:
            start = time.perf_counter()
            self._compute_loss(batch).backward()
            torch.get_device_module(self.device).synchronize()  # CUDA calls are asynchronous
            step_times.append((time.perf_counter() - start) / _count_tokens(self._get_rows(batch)))
        self.optimiser.zero_grad()
        return frozen_time, float(np.median(step_times))

    def _initialise_head(self, rows: Array) -> None:
        """Standardise the head's input, and set its bias from the class priors."""
        vectors = self._compute_vectors(self._get_rows(rows[:: len(rows) // 256 + 1]))
        self.network.mean.copy_(vectors.mean(dim=0))
        self.network.std.copy_(vectors.std(dim=0, correction=0).clamp(min=1e-3))
        if not self.task.continuous:
            label_indicator = self.task.to_sparse_indicator(self.examples.loss.targets)
            priors = (count_nonzero_rows(label_indicator) + 1) / (len(self.targets) + 2)
            bias = np.log(priors if self.task.exclusive else priors / (1 - priors))
            self.network.head.bias.data.copy_(torch.tensor(bias))

    def train(self, validation: Examples | None, store: Store, key: str | None) -> bytes:
        """Return the ONNX graph of the best epoch. Checkpoints are kept in `store` under `key`."""
        validation_rows = validation.windows if validation else []
        if checkpoint := store.get_state(key):
            plan = checkpoint["plan"]
            print_progress_message(f"Resuming from step {checkpoint['step']:,} of an earlier run.")
        else:
            plan = self._plan_training(validation_rows)
            print_progress_message(
                f"Tuning on {len(plan['rows']):,} texts, with epochs={plan['epochs']}, will take "
                f"about {_format_duration(plan['seconds'])}."
            )
        rows = plan["rows"]
        self._cache_frozen_states([*self._get_rows(rows), *validation_rows])
        state: State = {"step": 0, "best": None, "best_loss": math.inf}
        if checkpoint:
            state = self._restore_checkpoint(checkpoint)
        else:
            self._initialise_head(rows)
        epoch_steps = len(self._make_batches(rows, 0))
        total_steps, reporter = epoch_steps * plan["epochs"], _ProgressReporter(state["step"])
        for epoch in range(state["step"] // epoch_steps, plan["epochs"]):
            for batch in self._make_batches(rows, epoch)[state["step"] % epoch_steps :]:
                self._run_step(batch, state["step"], total_steps)
                state["step"] += 1
                is_mid_epoch = state["step"] % epoch_steps != 0
                if is_mid_epoch and reporter.report_if_due("Tuning", state["step"], total_steps):
                    store.put_state(key, self._serialise_checkpoint(state, plan))
            if validation and not self._update_best_state(validation, state) and epoch >= 2:
                break
        if state["best"]:
            self.network.load_state_dict(state["best"])
        with torch.no_grad():
            self.network.head.weight *= self.scale
            self.network.head.bias.copy_(self.network.head.bias * self.scale + self.shift)
        return self.network.export_quantised()

    def _cache_frozen_states(self, rows: Rows) -> None:
        reporter, token_count = _ProgressReporter(), self._count_uncached_tokens(rows)
        for completed in accumulate(self.frozen.store_states(_flatten_windows(rows), self.workers)):
            reporter.report_if_due("The frozen layers", completed, token_count)

    def _run_step(self, batch: Array, step: int, total_steps: int) -> None:
        """Take one optimiser step, with linear warm-up and decay of the learning rate."""
        rate_factor = min(
            (step + 1) / (_WARM_UP_FRACTION * total_steps),
            (total_steps - step) / ((1 - _WARM_UP_FRACTION) * total_steps),
        )
        for group, rate in zip(self.optimiser.param_groups, self.rates, strict=True):
            group["lr"] = rate * rate_factor
        self._compute_loss(batch).backward()
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1.0, foreach=True)
        self.optimiser.step()
        self.optimiser.zero_grad()

    def _update_best_state(self, validation: Examples, state: State) -> bool:
        """Return whether the validation loss improved, and if so record the weights in `state`."""
        vectors = self._compute_vectors(validation.windows)
        logits = self.network.compute_scores(vectors).detach().cpu().numpy()
        loss = validation.loss.compute_cross_validated_loss([logits * self.scale + self.shift])
        if loss >= state["best_loss"]:
            return False
        state |= {"best_loss": loss, "best": copy.deepcopy(self.network.state_dict())}
        return True

    def _serialise_checkpoint(self, state: State, plan: State) -> State:
        content = io.BytesIO()
        torch.save(
            state
            | {"network": self.network.state_dict(), "optimiser": self.optimiser.state_dict()},
            content,
        )
        return {
            "plan": plan,
            "step": state["step"],
            "tensors": np.frombuffer(content.getbuffer(), np.uint8),
        }

    def _restore_checkpoint(self, checkpoint: State) -> State:
        state: State = torch.load(io.BytesIO(checkpoint["tensors"]), self.device, weights_only=True)
        self.network.load_state_dict(state.pop("network"))
        self.optimiser.load_state_dict(state.pop("optimiser"))
        return state


class _ProgressReporter:
    """Prints progress and the estimated remaining time, at most once per checkpoint interval."""

    def __init__(self, initial: int = 0) -> None:
        self._initial, self._start_time = initial, time.monotonic()
        self._last_report_time = self._start_time

    def report_if_due(self, label: str, completed: int, total: int) -> bool:
        """Return whether a report was printed."""
        now = time.monotonic()
        if now - self._last_report_time < _CHECKPOINT_INTERVAL_SECONDS:
            return False
        self._last_report_time = now
        remaining = (now - self._start_time) * (total - completed) / (completed - self._initial)
        print_progress_message(
            f"{label}: {completed / total:.0%} done, about {_format_duration(remaining)} left."
        )
        return True


def _flatten_windows(rows: Rows) -> list[Window]:
    return [window for row in rows for window in row]


def _format_duration(seconds: float) -> str:
    return f"{seconds / 60:.0f} minutes" if seconds > 100 else f"{max(seconds, 2):.0f} seconds"


def _count_tokens(rows: Rows) -> int:
    return sum(len(window.ids) for row in rows for window in row)


def _has_bfloat16(device: str) -> bool:
    """Return whether `device` supports bfloat16 natively. Emulation is slower than float32."""
    if device == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu._is_avx512_bf16_supported())
