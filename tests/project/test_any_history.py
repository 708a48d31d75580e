"""Random edits and DVC commands, after which a plain `dvc repro` must give the cold run's model.

TEXTMILL_TEST_SEEDS=20 runs more histories.
"""

import os
import random
import shutil
import subprocess
from pathlib import Path

import pytest
from support import (
    CUES,
    ROOT,
    STAGES,
    assert_model_matches_cold_run,
    commit_all,
    generate_reviews,
    generate_sentence,
    get_stale_stages,
    replace_preserving_stat,
    run_dvc_repro,
    run_program,
    set_param,
    write_csv,
)

PLUGIN = """
from pathlib import Path
import textmill
from helper import SIZE

@textmill.feature
def long_words(doc):
    skipped = Path("lexicons", "skipped" + ".txt").read_text().split()
    return {"count": sum(len(t.norm) > SIZE and t.norm not in skipped for t in doc.tokens)}
"""
RECIPE = "extends: fast\nfeatures: {long_words: true, lexicon: {source: lexicons/mine.tsv}}\n"
SETTINGS = {
    "learner.c": [0.05, 0.5, 5],
    "select.drop": [[], ["characters"], ["lexicon"]],
    "preprocess.mutations.stem": [True, False],
    "features.words.n": [[1], [1, 2, 3]],
    "split.seed": [0, 1],
    "measure": ["accuracy", "macro_f1"],
    "run.workers": [1, 2],
}
# Each pair is of one size, so that an edit can leave no trace in the file's size or time.
CODE_EDITS = {
    "helper.py": ("SIZE = 4", "SIZE = 5"),
    "lib/textmill/preprocess/mutations.py": ("map(str.lower, words)", "map(str.upper, words)"),
    "lib/textmill/scale/weighting.py": ("state(1 + np.log(", "state(2 + np.log("),
    "lib/textmill/tasks/single.py": ("min_gain = (0.15", "min_gain = (0.01"),
    "lib/textmill/tasks/probability_scaling.py": ("_BIAS_PENALTY = 3.0", "_BIAS_PENALTY = 4.0"),
    "lib/textmill/runtime/liblinear.py": ("srand(1)", "srand(2)"),
}


def append_line(name, line):
    with open(name, "a") as stream:
        stream.write(line + "\n")


def update_setting(generator):
    key = generator.choice(list(SETTINGS))
    set_param(key, generator.choice(SETTINGS[key]))


def update_code(generator):
    name = generator.choice(list(CODE_EDITS))
    first, second = CODE_EDITS[name]
    replace_preserving_stat(
        name, *((first, second) if first in Path(name).read_text() else (second, first))
    )


def update_data(generator):
    append_line(
        "data/t.csv", f"x,{generate_sentence(generator, 'love')},{generator.choice(list(CUES))}"
    )


def update_lexicon(generator):
    append_line(
        "lexicons/mine.tsv", f"{generator.choice(['lamp', 'zebra', 'yak'])}\t{generator.random()}"
    )


def update_opened_file(generator):
    append_line("lexicons/skipped.txt", generator.choice(["kettle", "parcel", "zebra"]))


def update_recipe(generator):
    weight = generator.choice([0.5, 2])
    Path("recipes/mine.yaml").write_text(f"{RECIPE}scale: {{lexicon: {{weight: {weight}}}}}\n")


def delete_output(generator):
    shutil.rmtree(f"work/{generator.choice(['corpus', 'blocks', 'scores'])}", ignore_errors=True)


def run_random_command(generator):
    """It may refuse to work on stale inputs, but must not crash."""
    stage = generator.choice(STAGES)
    command = generator.choice(
        [
            ["repro", stage],
            ["repro", "--single-item", "--force", stage],
            ["repro", "--downstream", stage],
            ["freeze", stage],
            ["exp", "run", "-S", f"learner.c={generator.choice(SETTINGS['learner.c'])}"],
            ["exp", "run", "--temp", "-S", "split.seed=7"],
        ]
    )
    print("dvc", *command)
    for words in [command, ["repro"]] if command[0] == "freeze" else [command]:
        completed = subprocess.run(["dvc", *words], capture_output=True, text=True)
        assert "Traceback" not in completed.stderr, completed.stderr
    return [stage] if command[0] == "freeze" else []


EDITS = [update_setting, update_setting, update_code, update_code, update_data]
EDITS += [update_lexicon, update_opened_file, update_recipe, delete_output]


@pytest.mark.parametrize("name", [name for name in CODE_EDITS if name.startswith("lib/")])
def test_each_code_edit_applies_whichever_seed_draws_it(name):
    source, (original, edited) = (ROOT / name).read_text(), CODE_EDITS[name]
    assert original in source and edited not in source and len(original) == len(edited)


@pytest.mark.extended
@pytest.mark.parametrize("seed", range(int(os.environ.get("TEXTMILL_TEST_SEEDS", 1))))
def test_a_plain_repro_gives_the_cold_model_and_does_what_status_reported(clone, seed):
    generator = random.Random(seed)
    write_csv("data/t.csv", generate_reviews(120, seed))
    Path("components/mine.py").write_text(PLUGIN)
    Path("helper.py").write_text("SIZE = 4\n")
    Path("lexicons/mine.tsv").write_text("love\t1\n")
    Path("lexicons/skipped.txt").write_text("catalogue\n")
    Path("recipes/mine.yaml").write_text(RECIPE)
    set_param("dataset", "data/t.csv")
    set_param("recipe", "mine")
    run_program("dvc", "add", "data/t.csv")
    assert list(get_stale_stages()) == run_dvc_repro()[0] == STAGES
    commit_all()

    edits = generator.sample(EDITS, len(EDITS))
    for first in range(0, len(edits), 2):
        frozen = []
        for change in edits[first : first + 2]:
            print(change.__name__)
            change(generator)
            frozen += run_random_command(generator)
        if frozen:
            run_program("dvc", "unfreeze", *frozen)
        expected_stages = get_stale_stages()
        assert list(expected_stages) == run_dvc_repro()[0], expected_stages
        assert_model_matches_cold_run()

    for name in (*CODE_EDITS, "components/mine.py", "recipes/mine.yaml", "params.yaml"):
        append_line(name, "# a comment")
    assert get_stale_stages() == {} and run_dvc_repro()[0] == []
