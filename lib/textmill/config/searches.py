"""Translation of the `learner` section into a `Search`: the candidate learners and their inputs."""

from itertools import product
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from textmill.calibration.quantifiers import METHODS
from textmill.components.registry import Step, configure_step, find_component
from textmill.components.traits import FeatureTraits, LearnerTraits
from textmill.config.learner_inputs import build_learner_inputs
from textmill.config.loading import Config, load_recipe_tree
from textmill.config.planner import MEMBER_SEPARATOR, Planner
from textmill.core.errors import TextmillError, make_unknown_name_error
from textmill.core.settings import Settings, Tree, convert_settings, expand_dotted_keys
from textmill.features.plan import Plan
from textmill.inference.learner_spec import Learner, Search
from textmill.learners.protocol import LINEAR
from textmill.scale.scaler import Scaling

Positive = Annotated[float, Meta(gt=0, le=1e9)]
Fraction = Annotated[float, Meta(gt=0, lt=1)]
_MAX_MEMBER_DEPTH = 5
_GRID_SECTIONS = ("learner", "scale", "select")


class LogRange(Settings):
    """Values from `low` to `high`, evenly spaced on a log scale."""

    low: Positive
    high: Positive
    steps: Annotated[int, Meta(ge=2, le=100)] = 5

    def list_values(self) -> list[float]:
        """Return the `steps` values, rounded to three significant digits."""
        exponents = (index / (self.steps - 1) for index in range(self.steps))
        values = (self.low * (self.high / self.low) ** exponent for exponent in exponents)
        return [float(f"{value:.3g}") for value in values]


class LearnerSettings(Settings, kw_only=True):
    """The keys that every learner accepts."""

    c: (
        Positive
        | Annotated[list[Positive], Meta(min_length=1)]
        | LogRange
        | Literal["auto", "quick"]
        | None
    ) = None
    blend: bool = False
    folds: Annotated[int, Meta(ge=1, le=100)] | Literal["auto"] = "auto"
    grid: dict[str, Annotated[list[Any], Meta(min_length=1)]] = {}
    decision: Literal["tuned", "plain"] = "tuned"
    precision: Fraction | dict[str, Fraction] | None = None
    recall: dict[str, Fraction] = {}
    quantifier: str = "auto"
    members: dict[str, str | bool | Tree] = {}


def split_learner_settings(learner: Tree) -> tuple[LearnerSettings, Tree]:
    """Return the common keys of the `learner` section, and the component's type and options."""
    fields = LearnerSettings.__struct_fields__
    common = {key: value for key, value in learner.items() if key in fields}
    options = {key: value for key, value in learner.items() if key not in fields}
    return convert_settings(common, LearnerSettings, "learner"), {"type": "svm"} | options


def plan_search(config: Config, plan: Plan, ancestors: tuple[str, ...] = ()) -> Search:
    """Return the search that `config.learner` defines, and add the blocks it reads to `plan`.

    `ancestors` is the path of member names to this recipe, if it is a composite learner's member.
    """
    settings, component_settings = split_learner_settings(config.learner)
    _check_learner_settings(settings, len(ancestors))
    prefix = "".join(name + MEMBER_SEPARATOR for name in ancestors)
    component = find_component("learner", str(component_settings["type"]), "learner")
    needs_blocks = config.features or component.get_traits(LearnerTraits).blocks
    features = Planner(config, plan, prefix).add_blocks() if needs_blocks else {}
    members = {
        name: plan_search(_load_member_config(config, recipe), plan, (*ancestors, name))
        for name, recipe in sorted(settings.members.items())
        if not isinstance(recipe, bool)
    }
    c_values = _resolve_c_values(settings)

    def build_candidate(grid_point: Tree) -> Learner:
        variant = config.with_overrides(expand_dotted_keys(grid_point)) if grid_point else config
        variant_settings, step_settings = split_learner_settings(variant.learner)
        step = configure_step("learner", step_settings, "learner", config.language)
        traits = step.get_traits(LearnerTraits)
        _check_members(step, list(members))
        inputs = build_learner_inputs(variant, features, prefix) if traits.blocks else []
        is_engine = not isinstance(step.component.target, type)
        blend = variant_settings.blend and variant_settings.decision == "tuned" and is_engine
        candidate_members = dict(members)
        if traits.with_linear:
            svm = configure_step("learner", {"type": "svm", "class_weight": "auto"}, "learner")
            linear = _build_learner(svm, inputs, plan, {}, {}, blend=True)
            linear_search = Search(candidates=[linear], c=c_values, seed=config.split.seed)
            candidate_members[LINEAR] = linear_search
        return _build_learner(step, inputs, plan, candidate_members, grid_point, blend)

    grid = {key: values for key, values in sorted(settings.grid.items()) if key != "learner.c"}
    grid_points = (dict(zip(grid, values, strict=True)) for values in product(*grid.values()))
    # A single split has too few rows of each class to reach a target precision or recall.
    has_targets = settings.precision or settings.recall
    return Search(
        candidates=[build_candidate(grid_point) for grid_point in grid_points],
        c=c_values,
        folds="auto" if settings.folds == 1 and has_targets else settings.folds,
        decision=settings.decision,
        quantifier=settings.quantifier,
        seed=config.split.seed,
    )


def _check_learner_settings(settings: LearnerSettings, member_depth: int) -> None:
    if member_depth > _MAX_MEMBER_DEPTH:
        raise TextmillError(
            f"learner.members: recipes are nested more than {_MAX_MEMBER_DEPTH} levels deep. Check "
            "that they do not contain each other."
        )
    if settings.quantifier not in ("auto", *METHODS):
        raise make_unknown_name_error(
            "method", settings.quantifier, ["auto", *METHODS], "learner.quantifier"
        )
    for key in settings.grid:
        if key.partition(".")[0] not in _GRID_SECTIONS:
            raise TextmillError(
                f"learner.grid: '{key}' is not under learner, scale or select. Sweep it with "
                "textmill select."
            )


def _resolve_c_values(settings: LearnerSettings) -> list[float] | Literal["auto", "quick"] | None:
    """Return the sorted values of C, the name of a search strategy, or None for the default."""
    if "learner.c" in settings.grid:
        return sorted(convert_settings(settings.grid["learner.c"], list[Positive], "learner.grid"))
    if isinstance(settings.c, LogRange):
        return sorted(settings.c.list_values())
    if isinstance(settings.c, list):
        return sorted(settings.c)
    if isinstance(settings.c, float | int):
        return [settings.c]
    return settings.c


def _check_members(step: Step, member_names: list[str]) -> None:
    """Raise unless the sorted `member_names` are those that the learner `step` requires."""
    traits = step.get_traits(LearnerTraits)
    if traits.members == "any":
        if not member_names and not traits.blocks:
            raise TextmillError(
                f"learner.members: '{step.name}' needs recipes, as in {{a: fast, b: default}}."
            )
    elif sorted(traits.members) != member_names:
        expected = f"the members {' and '.join(traits.members)}" if traits.members else "no members"
        raise TextmillError(f"learner.members: '{step.name}' takes {expected}.")


def _load_member_config(parent: Config, recipe: str | Tree) -> Config:
    """Return the configuration of `recipe` with the data set, language and split of `parent`."""
    member = convert_settings(load_recipe_tree(recipe, parent.language), Config, "learner.members")
    return msgspec.structs.replace(
        member, dataset=parent.dataset, language=parent.language, split=parent.split
    )


def _build_learner(
    step: Step,
    inputs: list[Scaling],
    plan: Plan,
    members: dict[str, Search],
    grid_point: Tree,
    blend: bool,
) -> Learner:
    needs_binary_inputs = step.get_traits(LearnerTraits).binary
    if needs_binary_inputs and needs_binary_inputs(step.options):
        binary_step = configure_step("scaler", "binary", "learner")
        inputs = [
            msgspec.structs.replace(scaling, steps=[*scaling.steps, binary_step], weight=1)
            for scaling in inputs
        ]
    classes, category_blocks, lexicon_blocks = [], [], []
    for scaling in inputs:
        feature = plan.blocks[scaling.source].feature
        if get_labels := feature.get_traits(FeatureTraits).labels:
            classes += get_labels(feature.options)
        if feature.name == "category":
            category_blocks.append(scaling.source)
        if feature.name == "lexicon":
            lexicon_blocks.append(scaling.source)
    return Learner(
        step=step,
        inputs=inputs,
        members=members,
        classes=classes,
        categories=category_blocks,
        lexicons=lexicon_blocks,
        blend=blend,
        note=grid_point,
    )
