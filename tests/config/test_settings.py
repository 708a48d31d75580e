"""Loading settings and recipes, and resolving them into stage specs."""

import re
import sys
from pathlib import Path

import pytest
from support import ROOT, run_program
from textmill import TextmillError
from textmill.config.loading import load_config
from textmill.config.specs import resolve_specs
from textmill.core.files import find_yaml_files
from textmill.core.settings import parse_assignments


def resolve_assignments(*assignments):
    return resolve_specs(load_config(parse_assignments(assignments)))


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("features.words=3", "features.words: Expected `bool | object`"),
        ("scale.words.min_count=0", "scale.words.min_count: Expected `int` >= 1"),
        ("lerner.c=1", "unknown key 'lerner'. Did you mean 'learner'?"),
        ("learner.c=big", "learner.c: invalid value 'big'. Choices: auto"),
        ("learner.c=-1", "learner.c: Expected `float` > 0"),
        ("learner.penalty=l3", "learner.penalty: invalid value 'l3'. Choices: l1, l2"),
        ("features.words.m=[1]", "features.words: unknown key 'm'. Choices: n, form, negation"),
        ("features.words.n=two", "features.words.n: Expected `array`"),
        ("features.colour=true", "features.colour: unknown feature 'colour'"),
        ("features.words.form=rhyme", "features.words: unknown annotation 'rhyme'"),
        ("features.words.scope=span", "'span' needs a target"),
        (
            "preprocess.annotators.negation=false",
            "needs 'negation', which preprocess.annotators switches off",
        ),
        (
            "select.drop=[wrods]",
            "select.drop: unknown block or group 'wrods'. Did you mean 'words'?",
        ),
        ("select.drop=[all]", "no block is left"),
        ("scale.words.steps=[tfdif]", "scale.words.steps: unknown scaler 'tfdif'"),
        ("scale.words.wieght=2", "unknown key 'wieght'"),
        ("recipe=fastest", "unknown recipe 'fastest'"),
        ("dataset=imbd", "unknown data set 'imbd'"),
        ("learner.type=cascade", "takes the members first and second"),
        ("learner.c", "write key=value"),
    ],
)
def test_an_invalid_setting_reports_its_key_and_the_choices(assignment, message):
    with pytest.raises(TextmillError, match=re.escape(message)):
        resolve_assignments(assignment)


@pytest.mark.parametrize("recipe", find_yaml_files("recipes"))
def test_every_recipe_resolves(recipe):
    specs = resolve_assignments(f"recipe={recipe}", "dataset=semeval-2013-term")
    assert specs.train.search.get_source_blocks()
    assert set(specs.train.search.get_source_blocks()) <= set(specs.extract.blocks)


def test_overrides_are_yaml_1_2_and_null_keeps_the_recipes_value():
    config = load_config(
        parse_assignments(
            [
                "+learner.c=1e-3",
                "language=no",
                "learner.folds=null",
                "features.vectors=false",
                "split={seed:3}",
                "select.drop=[lexicons:vader]",
            ]
        )
    )
    assert (config.learner["c"], config.language, config.learner["folds"], config.split.seed) == (
        0.001,
        "no",
        "auto",
        3,
    )


def test_annotators_are_added_for_the_features_that_need_them():
    assert (
        set(resolve_assignments("recipe=fast").extract.documents["text0-tweet"].annotators) == set()
    )
    plan = resolve_assignments("recipe=fast", "features.words.weights.question=true").extract
    assert set(plan.documents["text0-tweet"].annotators) == {"question", "sentence", "paragraph"}


def test_a_group_selects_one_column_across_all_lexicon_blocks():
    inputs = (
        resolve_assignments("recipe=swiss-chocolate-2015", "select.drop=[maximum score, n-grams]")
        .train.search.candidates[0]
        .inputs
    )
    assert {scaling.name.partition(":")[0] for scaling in inputs if scaling.drop == ["max"]} == {
        "lexicons"
    }
    assert not any(scaling.name.startswith("ngrams") for scaling in inputs)


def test_a_recipe_extends_a_sibling_file_but_not_itself():
    Path("a.yaml").write_text("extends: b.yaml\nlearner: {c: 3}")
    Path("b.yaml").write_text("extends: fast\nfeatures: {characters: false}")
    assert (
        resolve_assignments("recipe=a.yaml").train.search.get_source_blocks(),
        resolve_assignments("recipe=a.yaml").train.search.c,
    ) == (
        ["words"],
        [3],
    )
    Path("b.yaml").write_text("extends: a.yaml")
    with pytest.raises(TextmillError, match="extends itself"):
        resolve_assignments("recipe=a.yaml")


def test_a_package_adds_components_through_an_entry_point():
    Path("extra_parts.py").write_text(
        "import textmill\n@textmill.feature\ndef shouts(doc):\n    return {}\n"
    )
    Path("extra-1.dist-info").mkdir()
    Path("extra-1.dist-info/METADATA").write_text("Name: extra\nVersion: 1\n")
    Path("extra-1.dist-info/entry_points.txt").write_text(
        "[textmill.components]\nextra = extra_parts\n"
    )
    assert "shouts" in run_program(
        sys.executable, "-m", "textmill", "config", "-S", "features.shouts=true"
    )


def test_fingerprinting_imports_no_array_library_and_training_no_scikit_learn(train_csv):
    Path("params.yaml").write_text(
        (ROOT / "params.yaml").read_text().replace("vader-tweets", "train.csv")
    )
    large_modules = "{{'numpy', 'scipy', 'polars', 'sklearn'}}"
    script_template = (
        "import sys; {}; print('loaded', sorted(set(sys.modules) & " + large_modules + "))"
    )
    fingerprinting = script_template.format(
        "from textmill.project.fingerprints import *; fingerprint()"
    )
    run_program(sys.executable, "-c", fingerprinting)  # reads the texts once, for their language
    assert "loaded []" in run_program(sys.executable, "-c", fingerprinting)
    fit = "import textmill; textmill.Classifier().fit(['a', 'b'], [0, 1])"
    assert "loaded ['numpy', 'scipy']" in run_program(
        sys.executable, "-c", script_template.format(fit)
    )


def test_an_override_removes_its_key_from_the_recipes_grid():
    recipe = {"extends": "fast", "learner": {"grid": {"scale.words.weight": [1, 2]}}}

    def get_candidate_weights(weight):
        config = load_config({"recipe": recipe, "scale": {"words": {"weight": weight}}})
        return [
            learner.inputs[-1].weight for learner in resolve_specs(config).train.search.candidates
        ]

    assert get_candidate_weights(None) == [1, 2]
    assert get_candidate_weights(3) == [3]
