"""A learner's inputs: the `select` and `scale` sections applied to a configuration's blocks."""

import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase

import msgspec

from textmill.components.registry import configure_step
from textmill.components.traits import FeatureTraits
from textmill.config.loading import Config, ScaleSettings
from textmill.config.planner import COLUMN_SEPARATOR, MODE_SEPARATOR, PlannedBlock
from textmill.core.errors import TextmillError, make_unknown_name_error
from textmill.core.settings import Tree
from textmill.scale.scaler import Scaling

_BUILTIN_GROUPS = ("all", "sparse", "dense")
_SPAN_CONTEXT_WEIGHT = 0.5  # of a block over the whole text, when the target is a span
_DEFAULT_TRACKERS = ("count", "min", "max", "mean", "deviation")


class EmptySelectionError(TextmillError):
    """The `select` section leaves no block. Searches and ablations skip such a variant."""


class BlockSelector:
    """Resolves selectors: a block name, a pattern with `*`, a group name, or `block/column`."""

    def __init__(self, config: Config, features: Mapping[str, PlannedBlock]) -> None:
        self.groups = config.select.groups
        self.sources = {name: name for name in features}  # the extracted block behind each name
        self.dense_blocks = {
            name
            for name, block in features.items()
            if block.feature.get_traits(FeatureTraits).dense
        }
        # A selector may name a disabled block, because recipes are varied by disabling blocks.
        self._optional_names = {
            name
            for name in config.features
            if not any(_matches_selector(block, name) for block in features)
        }
        for name, scale in config.scale.items():
            if isinstance(scale, ScaleSettings) and scale.source:
                self._add_derived_blocks(name, scale.source, features)

    def _add_derived_blocks(
        self, name: str, source: str, features: Mapping[str, PlannedBlock]
    ) -> None:
        """Add the blocks that the setting `scale.<name>.from: <source>` defines."""
        blocks = [block for block in features if _matches_selector(block, source)]
        if not blocks and source not in self._optional_names:
            raise make_unknown_name_error("block", source, features, f"scale.{name}.from")
        self.sources |= {name + block[len(source) :]: block for block in blocks}
        self._optional_names.add(name)

    def resolve_selectors(
        self, selectors: Iterable[str], location: str, ancestors: tuple[str, ...] = ()
    ) -> list[tuple[str, str]]:
        """Return (block name, column pattern) pairs. An empty pattern means the whole block.

        `location` is the settings key for error messages. `ancestors` are the groups that are
        being expanded, within which their own names refer to blocks.
        """
        pairs: list[tuple[str, str]] = []
        for selector in selectors:
            name, _, column = selector.partition("/")
            if name in self.groups and name not in ancestors:
                group_pairs = self.resolve_selectors(
                    self.groups[name], f"select.groups.{name}", (*ancestors, name)
                )
                pairs += [(block, column or group_column) for block, group_column in group_pairs]
            else:
                pairs += [(block, column) for block in sorted(self._find_blocks(name, location))]
        return pairs

    def _find_blocks(self, name: str, location: str) -> set[str]:
        """Return the blocks in the built-in group `name`, or else those that match it."""
        match name:
            case "all":
                return set(self.sources)
            case "dense":
                return self.dense_blocks
            case "sparse":
                return set(self.sources) - self.dense_blocks
        blocks = {block for block in self.sources if _matches_selector(block, name)}
        if not blocks and name.partition(MODE_SEPARATOR)[0] not in self._optional_names:
            choices = [*self.sources, *self.groups, *_BUILTIN_GROUPS]
            raise make_unknown_name_error("block or group", name, choices, location)
        return blocks


def _matches_selector(block: str, selector: str) -> bool:
    """Return whether the pattern `selector` matches `block`, or its prefix before a separator:
    `lexicons` matches `lexicons:vader` and `lexicons:vader@subject`."""
    boundaries = re.finditer(f"[{MODE_SEPARATOR}{COLUMN_SEPARATOR}]|$", block)
    return any(fnmatchcase(block[: boundary.start()], selector) for boundary in boundaries)


def build_learner_inputs(
    config: Config, features: Mapping[str, PlannedBlock], prefix: str = ""
) -> list[Scaling]:
    """Return the scaling of each selected block, sorted by name.

    `prefix` precedes the blocks' names in the plan, if the learner is a member of another.
    """
    selector = BlockSelector(config, features)
    included = selector.resolve_selectors(config.select.keep or ["all"], "select.keep")
    excluded = selector.resolve_selectors(config.select.drop, "select.drop")
    dropped_blocks = {block for block, column in excluded if not column}
    names = sorted({block for block, _ in included} - dropped_blocks)
    if not names:
        raise EmptySelectionError("select: no block is left to train on.")

    settings_by_block = _merge_scale_settings(config, selector)
    inputs = []
    for name in names:
        source, location = selector.sources[name], f"scale.{name}"
        traits = features[source].feature.get_traits(FeatureTraits)
        defaults: Tree = {
            "steps": traits.scaling,
            "min_count": traits.min_count,
            "weight": 1.0,
            "trackers": _DEFAULT_TRACKERS,
        }
        settings = defaults | settings_by_block[name]
        context_factor = _SPAN_CONTEXT_WEIGHT if features[source].is_span_context else 1
        keep_patterns = [column for block, column in included if block == name]
        scaling = Scaling(
            name=name,
            source=prefix + source,
            steps=[
                configure_step("scaler", step, f"{location}.steps") for step in settings["steps"]
            ],
            weight=settings["weight"] * context_factor,
            min_count=settings["min_count"],
            keep=sorted(keep_patterns) if all(keep_patterns) else [],
            drop=sorted(column for block, column in excluded if block == name),
            trackers=[
                configure_step("tracker", tracker, f"{location}.trackers")
                for tracker in settings["trackers"]
            ],
        )
        inputs.append(scaling)
    return inputs


def _merge_scale_settings(config: Config, selector: BlockSelector) -> dict[str, Tree]:
    """Return each block's `scale` settings. A more specific key overrides a more general one."""

    def get_specificity(key: str) -> int:
        if key == "all":
            return 0
        if key in _BUILTIN_GROUPS:
            return 1
        return 2 if key in selector.groups else 3

    settings_by_block: dict[str, Tree] = {name: {} for name in selector.sources}
    for key in sorted(config.scale, key=lambda key: (get_specificity(key), len(key), key)):
        if isinstance(scale := config.scale[key], ScaleSettings):
            for block, _ in selector.resolve_selectors([key], "scale"):
                settings_by_block[block] |= msgspec.to_builtins(scale)
    return settings_by_block
