"""Search strategies for `select`.

A state holds the index of one value for each choice; for an on/off switch, 0 is off. A strategy
takes `sizes` (each choice's number of values), `start` (the recipe's state) and `evaluate`, which
scores a list of states (higher is better). The best evaluated state is the result.
"""

import math
import operator
from collections.abc import Callable, Sequence
from itertools import product

from textmill.components.registry import register
from textmill.core.errors import TextmillError

SearchState = tuple[int, ...]
StateEvaluator = Callable[[Sequence[SearchState]], list[float]]
_MAX_COMBINATIONS = 4096


def _search_greedily(
    sizes: Sequence[int],
    state: SearchState,
    evaluate: StateEvaluator,
    can_switch: Callable[[int, int], bool],
) -> None:
    """Change one choice at a time, while the best change improves the score.

    `can_switch(old, new)` restricts the direction in which an on/off switch may change.
    """
    (best_score,) = evaluate([state])
    while neighbours := [
        (*state[:index], value, *state[index + 1 :])
        for index, size in enumerate(sizes)
        for value in range(size)
        if value != state[index] and (size > 2 or can_switch(state[index], value))
    ]:
        score, neighbour = max(zip(evaluate(neighbours), neighbours, strict=True))
        if score <= best_score:
            return
        best_score, state = score, neighbour


@register("strategy", "forward")
def search_forward(sizes: Sequence[int], start: SearchState, evaluate: StateEvaluator) -> None:
    """Forward selection: start with every switch off, and add the best while the score improves."""
    all_off = tuple(0 if size == 2 else value for size, value in zip(sizes, start, strict=True))
    _search_greedily(sizes, all_off, evaluate, operator.lt)


@register("strategy", "backward")
def search_backward(sizes: Sequence[int], start: SearchState, evaluate: StateEvaluator) -> None:
    """Backward elimination: start with every switch on, and remove one while the score improves."""
    all_on = tuple(1 if size == 2 else value for size, value in zip(sizes, start, strict=True))
    _search_greedily(sizes, all_on, evaluate, operator.gt)


@register("strategy", "exhaustive")
def search_exhaustively(sizes: Sequence[int], start: SearchState, evaluate: StateEvaluator) -> None:
    """Evaluate every combination."""
    if (combination_count := math.prod(sizes)) > _MAX_COMBINATIONS:
        raise TextmillError(
            f"There are {combination_count:,} combinations, and the limit is "
            f"{_MAX_COMBINATIONS:,}. Use --only, or a greedy strategy."
        )
    evaluate(list(product(*map(range, sizes))))
