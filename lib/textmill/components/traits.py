"""The properties that each kind of component can declare, as keyword arguments of `register`."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from textmill.core.settings import Tree

OptionsFunction = Callable[[Tree], Any]  # computes a trait from the component's options
# How predictions treat the class prior: keep it, make it uniform, or search for the best
# correction, starting from none ("search") or from half of the full correction ("halve").
Prior = Literal["keep", "flatten", "search", "halve"]


class Traits(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    threads: bool = False  # it is multithreaded itself, so it runs serially and is never forked


class ReaderTraits(Traits, frozen=True):
    endings: tuple[str, ...] = ()  # the file suffixes that it reads


class MutationTraits(Traits, frozen=True):
    rank: float = 65  # mutations run in ascending order of rank


class AnnotatorTraits(Traits, frozen=True):
    gives: str | None = None  # the annotation that it produces; default: the annotator's name


class FeatureTraits(Traits, frozen=True):
    dense: bool = False
    scaling: tuple[str | Tree, ...] = ()  # the default scaling steps of its block
    min_count: int | Literal["auto"] = 1
    tokens: bool = True  # False if it reads only texts or context columns
    context: OptionsFunction | None = None  # returns the corpus columns that it reads
    labels: OptionsFunction | None = None  # returns the classes it predicts without training labels
    per_document: bool = False  # it takes a Document, not a Selection
    pair: bool = False  # it reads two text columns together, and is omitted if there is only one
    per_text: bool = False  # it is expensive, so its rows are cached per text


class TrackerTraits(Traits, frozen=True):
    per: Literal["feature", "vector", "collection"] = "feature"


class MeasureTraits(Traits, frozen=True):
    shapes: tuple[str, ...] = ()  # the task shapes that it supports; empty means all
    lower: bool = False  # a lower value is better
    prior: Prior = "keep"  # how it weights rare classes
    distance: bool = False  # the cost of an error is its distance on the ordinal scale
    topics: bool = False  # it scores class prevalences per topic
    classes: tuple[str, ...] = ()  # the options whose values are class names


class LearnerTraits(Traits, frozen=True):
    shapes: tuple[str, ...] = ()  # the task shapes that it supports; empty means all
    blocks: bool = True  # it reads feature blocks
    texts: bool = False  # it reads `inputs.texts()`
    pool: bool = False  # its members use unlabelled rows as a pool, even without --classes
    validation: bool = False  # it requires some training rows held out as `fold.validation`
    once: bool = False  # a single development split is its `fold.validation`; that fit is saved
    with_linear: bool = False  # it receives an SVM on its blocks as the member "linear"
    cost: Annotated[float, Meta(gt=0)] = 1  # of one fit, relative to a linear SVM on the same rows
    members: tuple[str, ...] | Literal["any"] = ()  # the names of its nested recipes
    binary: OptionsFunction | None = None  # returns whether it reads presence instead of values
    c_start: float = 0.1  # the initial value in the search for C
    shares_fold: bool = False  # it reuses work, so a fit depends on previous fits in the fold


TRAITS_BY_KIND: dict[str, type[Traits]] = {
    "reader": ReaderTraits,
    "mutation": MutationTraits,
    "annotator": AnnotatorTraits,
    "feature": FeatureTraits,
    "tracker": TrackerTraits,
    "measure": MeasureTraits,
    "learner": LearnerTraits,
}
