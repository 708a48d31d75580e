"""Translation of the `preprocess` and `features` sections into an extraction plan."""

from dataclasses import dataclass
from typing import Annotated

import msgspec

from textmill.components.registry import (
    COMPONENTS,
    Step,
    configure_step,
    find_component,
    load_components,
)
from textmill.components.traits import AnnotatorTraits, FeatureTraits, MutationTraits
from textmill.config.loading import Config, Switches, get_enabled_options
from textmill.core.errors import TextmillError, format_list, make_unknown_name_error
from textmill.core.settings import Settings, Tree, convert_settings, merge_settings
from textmill.features.plan import SECOND_TEXT, BlockPlan, DocumentPlan, Plan
from textmill.features.selection import Scope
from textmill.io.tables import normalise_column_name

MODE_SEPARATOR, COLUMN_SEPARATOR, MEMBER_SEPARATOR = ":", "@", ">"
SPAN_SUFFIX, CONTEXT_SUFFIX = f"{COLUMN_SEPARATOR}span", f"{COLUMN_SEPARATOR}whole"


@dataclass(frozen=True)
class PlannedBlock:
    """The properties of a block that the `select` and `scale` sections depend on."""

    feature: Step
    is_span_context: bool  # whether it reads the whole text although the target is a span


class _CommonFeatureSettings(Settings, kw_only=True):
    """The keys that every feature accepts."""

    tokenizer: str | Tree | None = None
    mutations: Switches = {}
    scope: Scope = "text"
    window: Annotated[int, msgspec.Meta(ge=0)] | None = None
    weights: Switches = {}


class Planner:
    """Adds the blocks of `config` to `plan`. A member learner's names get a `prefix`."""

    def __init__(self, config: Config, plan: Plan, prefix: str = "") -> None:
        self.config, self.plan, self.prefix = config, plan, prefix
        self._annotators: dict[str, Step] = {}  # by the annotation that each produces
        for name, options in get_enabled_options(config.preprocess.annotators).items():
            step = self._configure_step(
                "annotator", {"type": name} | options, f"preprocess.annotators.{name}"
            )
            annotation = _get_annotation_name(step.name)
            if annotation in self._annotators:
                raise TextmillError(
                    f"preprocess.annotators: two annotators give '{annotation}'. Keep one."
                )
            self._annotators[annotation] = step

    def add_blocks(self) -> dict[str, PlannedBlock]:
        """Add the blocks of every enabled feature, and return them by name, without the prefix."""
        roles, features = self.config.dataset.columns, self._expand_features()
        # If the target is a span and no feature sets a scope, extract from span and whole text.
        needs_span_blocks = (roles.start or roles.term) and not any(
            "scope" in settings for _, settings in features.values()
        )
        blocks: dict[str, PlannedBlock] = {}
        for name, (location, settings) in features.items():
            traits = find_component("feature", settings["type"], location).get_traits(FeatureTraits)
            if traits.pair and len(roles.text) != 2:
                continue
            if needs_span_blocks and not (traits.context or traits.pair):
                span_settings = settings | {"scope": "span"}
                blocks |= self._add_feature(name + SPAN_SUFFIX, span_settings, location)
                blocks |= self._add_feature(
                    name + CONTEXT_SUFFIX, settings, location, is_span_context=True
                )
            else:
                blocks |= self._add_feature(name, settings, location)
        if not blocks:
            raise TextmillError("features: none is switched on.")
        return dict(sorted(blocks.items()))

    def _expand_features(self) -> dict[str, tuple[str, Tree]]:
        """Return the settings key and the settings of each mode of each enabled feature, by block
        name. Every `--feature` column adds a categorical and a numeric feature."""
        entries = get_enabled_options(self.config.features)
        for column in map(normalise_column_name, self.config.dataset.columns.features):
            entries.setdefault(f"category:{column}", {"type": "category", "column": column})
            entries.setdefault(f"number:{column}", {"type": "number", "column": column})
        features = {}
        for key, options in entries.items():
            location, settings = f"features.{key}", {"type": key} | options
            modes = convert_settings(settings.pop("modes", {"": {}}), Switches, f"{location}.modes")
            for mode, overrides in get_enabled_options(modes).items():
                name = key + MODE_SEPARATOR + mode if mode else key
                features[name] = location, merge_settings(settings, overrides)
        return features

    def _add_feature(
        self, name: str, settings: Tree, location: str, is_span_context: bool = False
    ) -> dict[str, PlannedBlock]:
        """Add the blocks of one feature, and return them: one per text column that it reads."""
        common_keys = [key for key in _CommonFeatureSettings.__struct_fields__ if key in settings]
        common = convert_settings(
            {key: settings.pop(key) for key in common_keys}, _CommonFeatureSettings, location
        )
        feature = self._configure_step("feature", settings, location)
        traits = feature.get_traits(FeatureTraits)
        weights = [
            self._configure_step("weighting", {"type": key} | options, f"{location}.weights.{key}")
            for key, options in get_enabled_options(common.weights).items()
        ]
        needs = [need for step in (feature, *weights) for need in step.needs]
        if common.scope == "clause":
            needs.append("clause")
        if traits.per_document:
            needs += ["paragraph", "sentence"]
        context = list(traits.context(feature.options)) if traits.context else []
        self._check_columns_exist(common.scope, context, location)

        text_columns = self.config.dataset.columns.text
        if len(text_columns) > 1 and common.scope == "text" and not (context or traits.pair):
            block_names = [
                name + COLUMN_SEPARATOR + normalise_column_name(column) if column else name
                for column in text_columns
            ]
        else:
            block_names = [name]
        for text_index, block_name in enumerate(block_names):
            block = self.plan_documents(needs, location, text_index, common)
            if traits.pair:
                second_block = self.plan_documents(needs, location, 1, common)
                block.others[SECOND_TEXT] = second_block.documents
            block.feature, block.weights = feature, weights
            block.context = context if common.scope == "text" else [*context, "start", "end"]
            block.scope, block.window = common.scope, common.window
            self.plan.blocks[self.prefix + block_name] = block
        return dict.fromkeys(block_names, PlannedBlock(feature, is_span_context))

    def _check_columns_exist(self, scope: Scope, context: list[str], location: str) -> None:
        """Raise unless the data set has a target for `scope`, and the feature columns `context`."""
        roles = self.config.dataset.columns
        if scope != "text" and not (roles.start or roles.term or roles.topic):
            raise TextmillError(
                f"{location}.scope: '{scope}' needs a target. Give --term, --topic, or "
                "--start and --end."
            )
        available_columns = {
            f"{prefix}:{normalise_column_name(column)}"
            for column in roles.features
            for prefix in ("column", "number")
        }
        if missing_columns := set(context) - available_columns:
            column = missing_columns.pop().partition(":")[2]
            raise TextmillError(f"{location}: name the column '{column}' with --feature.")

    def plan_documents(
        self,
        needs: list[str],
        location: str = "needs",
        text_index: int = 0,
        settings: _CommonFeatureSettings | None = None,
    ) -> BlockPlan:
        """Add documents of the text column `text_index` to the plan, and return a block that reads
        them, with a placeholder feature. `needs` names annotations and additional tokenizers."""
        settings = settings or _CommonFeatureSettings()
        documents = self._add_documents(text_index, settings.tokenizer, settings.mutations)
        block = BlockPlan(feature=Step("feature", ""), documents=documents)
        for need in dict.fromkeys(needs):
            if ("tokenizer", need) in COMPONENTS:
                block.others[need] = self._add_documents(text_index, need, settings.mutations)
            else:
                self._add_annotation(block, need, location)
        return block

    def _add_documents(
        self, text_index: int, tokenizer: str | Tree | None, mutation_overrides: Switches
    ) -> str:
        """Return the name of the documents with this preprocessing, adding them if they are new."""
        preprocess = self.config.preprocess
        enabled = get_enabled_options(merge_settings(preprocess.mutations, mutation_overrides))
        mutations = [
            self._configure_step("mutation", {"type": key} | options, f"preprocess.mutations.{key}")
            for key, options in enabled.items()
        ]
        mutations.sort(key=lambda step: (step.get_traits(MutationTraits).rank, step.name))
        tokenizer_step = self._configure_step(
            "tokenizer", tokenizer or preprocess.tokenizer, "preprocess.tokenizer"
        )
        requested = DocumentPlan(
            text=f"text{text_index}", tokenizer=tokenizer_step, mutations=mutations
        )
        base_name = f"{self.prefix}{requested.text}-{tokenizer_step.name}"
        for suffix in range(len(self.plan.documents) + 1):
            name = f"{base_name}-{suffix}" if suffix else base_name
            existing = self.plan.documents.setdefault(name, requested)
            if (existing.tokenizer, existing.mutations) == (tokenizer_step, mutations):
                break
        for annotation in self._annotators:
            placeholder = BlockPlan(feature=tokenizer_step, documents=name)
            self._add_annotation(placeholder, annotation, "preprocess.annotators")
        return name

    def _add_annotation(
        self, block: BlockPlan, annotation: str, location: str, ancestors: tuple[str, ...] = ()
    ) -> None:
        """Add `annotation` and its dependencies to `block` and to its documents."""
        if annotation in ancestors:
            raise TextmillError(f"{location}: the annotation '{annotation}' needs itself.")
        step = self._annotators.get(annotation) or self._get_default_annotator(annotation, location)
        for need in step.needs:
            self._add_annotation(block, need, location, (*ancestors, annotation))
        self.plan.documents[block.documents].annotators[annotation] = step
        block.annotations = sorted({*block.annotations, annotation})

    def _get_default_annotator(self, annotation: str, location: str) -> Step:
        """Return the annotator named `annotation`, or else the only one that produces it."""
        if self.config.preprocess.annotators.get(annotation) is False:
            raise TextmillError(
                f"{location} needs '{annotation}', which preprocess.annotators switches off."
            )
        if ("annotator", annotation) in COMPONENTS:
            return self._configure_step("annotator", annotation, location)
        annotations = {name: _get_annotation_name(name) for name in load_components("annotator")}
        providers = [name for name, produced in annotations.items() if produced == annotation]
        if not providers:
            choices = sorted(set(annotations.values()))
            raise make_unknown_name_error("annotation", annotation, choices, location)
        if len(providers) > 1:
            raise TextmillError(
                f"{location} needs '{annotation}'. Add one to preprocess.annotators: "
                f"{format_list(providers)}."
            )
        return self._configure_step("annotator", providers[0], location)

    def _configure_step(self, kind: str, settings: str | Tree, location: str) -> Step:
        return configure_step(kind, settings, location, self.config.language)


def _get_annotation_name(annotator: str) -> str:
    return find_component("annotator", annotator).get_traits(AnnotatorTraits).gives or annotator
