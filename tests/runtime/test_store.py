"""Cache invalidation: cached results equal uncached ones, and unchanged work is reused."""

import random
from pathlib import Path

import pytest
import textmill
from support import generate_reviews, replace_in_file, run_program, write_csv
from textmill.components.fingerprint import compute_file_fingerprint
from textmill.config.loading import load_config
from textmill.config.specs import resolve_specs
from textmill.corpus.corpus import Corpus
from textmill.features import sharding
from textmill.features.shard import Shard
from textmill.runtime.pool import WorkerPool
from textmill.training.runtime import Runtime

PLUGIN = """
import textmill
from helper import SIZE

@textmill.register("mutation")
def clip(words):
    return [word[:9] for word in words]

@textmill.feature(needs=["negation"])
def long_words(doc):
    return {"count": sum(len(token.norm) > SIZE and not token.negated for token in doc.tokens)}
"""
RECIPE = """
extends: fast
preprocess: {mutations: {clip: true}, annotators: {negation: {negators: negators.txt}}}
features: {long_words: true, lexicon: {source: words.tsv}}
"""
PRINT_FINGERPRINT = """
import sys
from pathlib import Path
from textmill.components.fingerprint import compute_file_fingerprint
sys.path.append(str(Path("site-packages").absolute()))
print(compute_file_fingerprint(Path("a.py").absolute()).full_hash)
"""


def append_line(path, line):
    Path(path).write_text(Path(path).read_text() + line + "\n")


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.extended
def test_cached_model_equals_uncached_model_after_random_edits(seed, fork_server):
    generator, rows, settings = random.Random(seed), generate_reviews(90, seed), {}
    Path("plugin.py").write_text(PLUGIN)
    Path("helper.py").write_text("SIZE = 4\n")
    Path("words.tsv").write_text("love\t1\n")
    Path("negators.txt").write_text("not\n")
    Path("recipe.yaml").write_text(RECIPE)
    edits = [
        lambda: rows.extend(generate_reviews(9, generator.randrange(10, 99))),
        lambda: generator.choice(rows).update(text="the lamp is superb"),
        lambda: generator.choice(rows).update(label="other"),
        lambda: generator.shuffle(rows),
        lambda: append_line(
            "words.tsv", f"{generator.choice(['hate', 'box', 'lamp'])}\t-{generator.random()}"
        ),
        lambda: append_line("negators.txt", generator.choice(["the", "my", "quite"])),
        lambda: append_line("helper.py", f"SIZE = {generator.choice([2, 3, 5])}"),
        lambda: replace_in_file("plugin.py", "word[:", "word[1:][:"),
        lambda: settings.update({"features.words.n": generator.choice(["[1]", "[2,3]"])}),
        lambda: settings.update(
            {"preprocess.mutations.stem": "true", "preprocess.tokenizer": "plain"}
        ),
    ]
    for apply_edit in [lambda: None, *generator.sample(edits, len(edits))]:
        apply_edit()
        write_csv("t.csv", rows)
        command = ["textmill", "train", "t.csv", "--recipe", "recipe.yaml", "--plugin", "plugin.py"]
        command += [f"-S{key}={value}" for key, value in settings.items()]
        run_program(*command, "--out", "cached")
        run_program(*command, "-S", "run.store=false", "--out", "uncached")
        actual = Path("cached/model.textmill").read_bytes()
        expected = Path("uncached/model.textmill").read_bytes()
        assert actual == expected


def test_appending_rows_recomputes_only_their_shards(monkeypatch):
    monkeypatch.setattr(sharding, "SHARD_CHARACTERS", 1000)
    all_texts = [f"{row['text']} {row['id']}" for row in generate_reviews(220, seed=77)]
    worker_pool = WorkerPool(workers=1)
    plan = resolve_specs(load_config({"recipe": "fast"})).extract
    resource_loader = Runtime.from_worker_pool(worker_pool).resource_loader
    extractor = sharding.build_extractor(plan, resource_loader)
    tokenized_texts, original_tokenize = [], Shard._tokenize_texts

    def extract_words(texts):
        corpus = Corpus.from_columns({"text0": texts})
        extraction = sharding.Extraction(extractor, corpus, worker_pool)
        extraction.get_raw_blocks().join_shards(["words"], worker_pool)

    def record_tokenize(shard, name):
        tokenized_texts.extend(shard.corpus["text0"])
        return original_tokenize(shard, name)

    monkeypatch.setattr(Shard, "_tokenize_texts", record_tokenize)
    extract_words(all_texts[:200])
    tokenized_texts.clear()
    extract_words(all_texts)
    assert 20 <= len(tokenized_texts) < 40
    assert tokenized_texts == all_texts[-len(tokenized_texts) :]


def test_output_of_a_dynamically_defined_component_is_not_stored():
    def compute_feature_counts(value):
        @textmill.feature
        def get_constant(doc):
            return {"value": value}

        model = textmill.Classifier("fast", settings={"features.get_constant": True})
        return model.fit(["a", "a b"], [0, 1]).statistics("get_constant")["count"].tolist()

    assert compute_feature_counts(1) == [2]
    assert compute_feature_counts(0) == []


def test_fingerprint_covers_imports_and_library_versions_but_not_comments(monkeypatch, tmp_path):
    Path("site-packages/library").mkdir(parents=True)
    Path("site-packages/library/__init__.py").touch()
    Path("site-packages/library-1.0.dist-info").mkdir()
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    Path("a.py").write_text("def f():\n    from package import b\n")
    Path("package").mkdir()
    Path("package/__init__.py").touch()
    Path("package/b.py").write_text("from . import c\n")
    Path("package/c.py").write_text("x = 1\n")
    original = compute_file_fingerprint(tmp_path / "a.py")
    assert not original.is_unmodified

    Path("package/c.py").write_text('"""Docstring."""\nx = (1)  # comment\n')
    assert compute_file_fingerprint(tmp_path / "a.py") == original

    Path("package/c.py").write_text("import library\n")
    hash_before_upgrade = run_program("python", "-c", PRINT_FINGERPRINT).strip()
    Path("site-packages/library-1.0.dist-info").rename("site-packages/library-1.1.dist-info")
    hash_after_upgrade = run_program("python", "-c", PRINT_FINGERPRINT).strip()
    assert len({original.full_hash, hash_before_upgrade, hash_after_upgrade}) == 3
