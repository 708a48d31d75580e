"""Write NAME.zip with every kind of stored data. Run it with the release installed:

    python create_archive.py NAME

It needs the extra `tune`. All resources are synthetic, so that the archive stays small and contains
no third-party data; the hub encoder is only referenced.
"""

import json
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import joblib
import textmill
from textmill.corpus import journal
from textmill.corpus.manual_labels import compute_display_keys

ARCHIVE_DIRECTORY = Path(__file__).parent.absolute()
sys.path.insert(0, str(ARCHIVE_DIRECTORY.parent))
from support import CUES, FILLER, generate_reviews, parse_csv, write_csv  # noqa: E402

PLUGIN = """\
import math
from collections import Counter

import textmill


@textmill.feature
def size(doc, *, base: float = 2.0) -> dict[str, float]:
    counts = Counter(len(token.text) for token in doc.tokens if token.text)
    return {f"length {n:02d}{''}": math.log(1 + count, base) for n, count in counts.items()}
"""
FILES = {
    "scores.tsv": "love\t3\ngreat\t2\nhate\t-3\nawful\t-2\nbrok*\t-1\nquite ugly\t-2\n",
    "boosters.tsv": "quite\t1\n",
    "stops.txt": "the\na\nmy\n",
    "dictionary.txt": "kettle 5\nparcel 4\nbroken 3\n",
    "vectors.txt": "love 1 0.5\nhate -1 0.5\nlamp 0 -1\nthe 0.1 0.2\n",
    "clusters.tsv": "00\tlove\t9\n00\tgreat\t8\n01\thate\t7\n10\tlamp\t6\n11\tthe\t5\n",
    "tagged.txt": "the\tD\nlamp\tN\nis\tV\ngreat\tA\n\nlove\tV\nthe\tD\nbox\tN\n\n" * 5,
    "lexicons/catalogue.yaml": "tagger: {files: [clusters.tsv, tagged.txt]}\n",
    "plugin.py": PLUGIN,
}
MUTATIONS = "arabic dates digits elongation emails emoji_emotions hashtags html lemmatise"
MUTATIONS += " lowercase phones punctuation stem unicode urls users"
SCALERS = "binary bounded_tfidf by_maximum by_width chi2 csa delta_bm25 l1 log nb_ratio none"
SCALERS += " sigmoid signed_log standardise tfidf topics unit"
WORDS = {"features": {"words": {"type": "word_ngrams", "n": [1]}}}
MATCHES = {"type": "rule_matches", "lexicons": ["scores.tsv"], "negation": True}
TUNED = {"type": "tuned", "encoder": "encoder", "frozen": 1, "depth": 1, "piece": 16, "rate": 3e-3}
RECIPES = {
    "preprocessing": {
        "preprocess": {
            "mutations": dict.fromkeys(MUTATIONS.split(), True)
            | {"stop_words": {"source": "stops.txt"}},
            "annotators": {
                "pos": {"tagger": "tagger"},
                "spelling": {"dictionary": "dictionary.txt", "protect": ["slang"]},
            },
        },
        "features": {
            **{
                form: {"type": "word_ngrams", "n": [1], "form": form}
                for form in ("lemma", "stem", "spelling", "clause", "paragraph")
            },
            "tag_counts": True,
            "plain": {"type": "word_ngrams", "n": [1], "tokenizer": "plain", "negation": True},
        },
    },
    "features": {
        "features": {
            "word_ngrams": {
                "weights": dict.fromkeys(["capitals", "elongation", "emoticon", "question"], True)
            },
            "char_ngrams": {"n": [3]},
            "clusters": {"source": "clusters.tsv"},
            "cluster_share": {"source": "clusters.tsv"},
            "length_bins": True,
            "lexicon": {"source": "scores.tsv", "sums": ["sentence"]},
            "model_scores": {"source": "preprocessing.textmill"},
            "rule_matches": MATCHES,
            "strengths": {"terms": "scores.tsv", "boosters": "boosters.tsv"},
            "surface": True,
            "vectors": {"source": "vectors.txt", "pool": ["mean", "min", "max", "direction"]},
        }
    },
    "scalers": WORDS
    | {
        "scale": {f"by_{name}": {"from": "words", "steps": [name]} for name in SCALERS.split()}
        | {"words": {"trackers": ["active", "count", "deviation", "max", "mean", "min", "rows"]}}
    },
    **{
        name: WORDS | {"learner": {"type": name}}
        for name in ("logistic", "maxent", "naive_bayes", "perceptron", "sklearn")
    },
    "cascade": {"learner": {"type": "cascade", "members": {"first": WORDS, "second": WORDS}}},
    "ensemble": {"learner": {"type": "ensemble", "members": {"a": WORDS, "b": WORDS}}},
    "coarsen": {
        "learner": {"type": "coarsen", "map": {"neutral": "positive"}, "members": {"fine": WORDS}}
    },
    "rules": {"features": {"matches": MATCHES}, "learner": {"type": "rules"}},
    "propagation": WORDS | {"learner": {"type": "propagation", "lexicons": ["scores.tsv"]}},
    "multilabel": WORDS,
    "powerset": WORDS | {"learner": {"type": "powerset"}},
    "ordinal": WORDS | {"task": {"type": "ordinal", "order": ["negative", "neutral", "positive"]}},
    "regression": WORDS | {"task": "regression"},
    "plugin": {"features": WORDS["features"] | {"size": True}},
    "blend": {"features": WORDS["features"] | {"surface": True}, "learner": {"blend": True}},
    "thresholds": WORDS | {"learner": {"precision": 0.8, "recall": {"negative": 0.9}}},
    "pairs": {
        "features": WORDS["features"]
        | {"pair_words": True, "pair_likeness": {"source": "vectors.txt"}}
    },
    "unspaced": {"features": WORDS["features"] | {"unspaced_ngrams": True}},
    "converted_encoder": {"features": {"encoder": {"source": "encoder", "layers": 2}}},
    "hub_encoder": {
        "features": {"encoder": {"source": "Xenova/all-MiniLM-L6-v2:onnx/model_quantized.onnx"}}
    },
    "tuned": WORDS | {"learner": TUNED},
    "tuned_pairs": WORDS | {"learner": TUNED},
    "tuned_spans": WORDS | {"learner": TUNED},
}
PARAMETERS = {
    "features": {"features": ["shop", "price"]},
    "pairs": {"text": ["text", "reply"]},
    "tuned_pairs": {"text": ["text", "reply"]},
    "tuned_spans": {"columns": {"term": "term"}},
}
PICKLED_RECIPES = ["logistic", "multilabel", "regression"]
PROBES = [
    "I LOVE this kettel :) 😀 #great, sooo good?",
    "not great<br>the lamp is broken!!! 2020-01-02 me@a.org (555) 123-4567",
    "ok",
    "tuesday @shop http://a.io 12 أَهلا but quite ugly",
    "这个水壶很好 love the kettle",
]


def build_frame(texts):
    indices = range(len(texts))
    return {
        "text": texts,
        "reply": [" ".join(text.split()[::2]) for text in texts],
        "term": [text.partition(" ")[0] for text in texts],
        "shop": ["ab"[index % 2] for index in indices],
        "price": [index * 7 % 10 for index in indices],
    }


def build_labels(name, rows):
    if name == "regression":
        return [len(row["label"]) + index / 100 for index, row in enumerate(rows)]
    if name in ("multilabel", "powerset"):
        return [[row["label"], *(["lamp"] if "lamp" in row["text"] else [])] for row in rows]
    return [row["label"] for row in rows]


def write_encoder(directory):
    """Save a three-layer BERT with random weights."""
    import torch
    import transformers
    from tokenizers import Tokenizer, models, pre_tokenizers, processors

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[", "]", *FILLER.split()]
    words += [word for cues in CUES.values() for word in cues]
    vocabulary = {word: index for index, word in enumerate(words)}
    tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 32}
    config = transformers.BertConfig(vocab_size=2000, num_hidden_layers=3, **sizes)
    network = transformers.BertModel(config)
    network.embeddings.word_embeddings.weight.data[len(words) :] = 0  # unused rows compress
    network.embeddings.position_embeddings.weight.data[160:] = 0
    network.save_pretrained(directory)
    tokenizer.save(str(directory / "tokenizer.json"))


def write_models():
    """Save a model of each recipe, and return its predictions for PROBES by name."""
    expected = {}
    for name, content in FILES.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(content)
    write_encoder(Path("encoder"))
    for name, recipe in RECIPES.items():
        # `model_scores` refuses a source model that was trained on the same texts.
        rows = generate_reviews(90, seed=int(name == "features"))
        texts = [row["text"] for row in rows]
        if name == "unspaced":
            suffixes = ["水壶很好", "水壶坏了", "星期二"]
            texts = [text + suffixes[index % 3] for index, text in enumerate(texts)]
        if name == "plugin":
            textmill.load("logistic.textmill", plugins=["plugin.py"])
        model = textmill.Classifier(recipe, **{"text": "text"} | PARAMETERS.get(name, {}))
        model.fit(build_frame(texts), build_labels(name, rows))
        model.save(f"{name}.textmill")
        probes = build_frame(PROBES)
        expected[name] = {
            "answers": model.predict(probes).tolist(),
            "probabilities": model.predict_proba(probes).tolist(),
            "review_reasons": model.review(probes)["review_reason"].to_list(),
        }
        if name in PICKLED_RECIPES:
            Path(f"{name}.pickle").write_bytes(pickle.dumps(model))
            joblib.dump(model, f"{name}.joblib")
    Path("unfitted.pickle").write_bytes(pickle.dumps(textmill.Classifier("fast", text="text")))
    return expected


def run_textmill(*arguments):
    subprocess.run(["textmill", *arguments], check=True)


def write_labels():
    """Save a journal, a `suggest` sheet and an audit sheet, and return each text's final label."""
    rows = generate_reviews(60, seed=1, noise=0)
    texts = [row["text"] for row in rows]
    write_csv("pool.csv", [{"text": text} for text in texts])
    write_csv("classes.csv", [{"name": name} for name in CUES])
    keys = compute_display_keys(texts)
    events = [
        journal.LabelEvent(key, row["label"]) for key, row in zip(keys[:30], rows, strict=False)
    ]
    events += [
        journal.LabelEvent(keys[0], None),
        journal.LabelEvent(keys[1], "neutral"),
        journal.SkipEvent(keys[30]),
        journal.AddClassEvent("faulty", "a broken product"),
        journal.LabelEvent(keys[31], "faulty"),
        journal.RenameClassEvent("faulty", "defect"),
    ]
    journal.append_events(Path("pool.csv.labels.jsonl"), events)
    journal_labels = {row["text"]: row["label"] for row in rows[2:30]}
    journal_labels |= {texts[1]: "neutral", texts[31]: "defect"}

    options = ["--recipe", "fast", "--classes", "classes.csv"]
    run_textmill("suggest", "pool.csv", *options, "--count", "10", "--out", "sheet.csv")
    gold = {row["text"]: row["label"] for row in rows}
    sheet = parse_csv(Path("sheet.csv").read_text(encoding="utf-8-sig"))
    write_csv("sheet.csv", [row | {"label": gold[row["text"]]} for row in sheet])

    write_csv("labelled.csv", rows)
    run_textmill("audit", "labelled.csv", "--recipe", "fast", "--rows", "fixes.csv")
    corrections = {texts[0]: "neutral", texts[1]: "drop"}
    fixes = parse_csv(Path("fixes.csv").read_text(encoding="utf-8-sig"))
    write_csv(
        "fixes.csv", [row | {"correction": corrections.get(row["text"], "")} for row in fixes]
    )
    return {
        "journal": journal_labels,
        "sheet": journal_labels | {row["text"]: gold[row["text"]] for row in sheet},
        "fixes": {text: gold[text] for text in texts[2:]} | {texts[0]: "neutral"},
    }


def write_project():
    """Save a DVC project after its first run, with a selected recipe and an induced lexicon."""
    write_csv("tickets.csv", generate_reviews(90))
    run_textmill("lexicon", "tickets.csv", "--min-count", "2", "--out", "induced.tsv")
    run_textmill("select", "tickets.csv", "--recipe", "fast", "--out", "selected")
    shutil.move("selected/recipe.yaml", "selected.yaml")
    run_textmill("init", "project", "--data", "tickets.csv", "--recipe", "fast")
    subprocess.run(["dvc", "repro"], cwd="project", check=True)
    for directory in ("selected", "project/.git", "project/.dvc/tmp", "project/.dvc/cache"):
        shutil.rmtree(directory)


if __name__ == "__main__":
    os.environ["DVC_NO_ANALYTICS"] = "1"
    with tempfile.TemporaryDirectory() as working_directory:
        os.chdir(working_directory)
        expected = {"probes": build_frame(PROBES), "models": write_models()}
        # The models embed these resources, and must not find them on disk.
        for name in FILES.keys() - {"plugin.py"}:
            Path(name).unlink()
        expected["labels"] = write_labels()
        write_project()
        Path("expected.json").write_text(json.dumps(expected))
        archive_path = ARCHIVE_DIRECTORY / f"{sys.argv[1]}.zip"
        with zipfile.ZipFile(archive_path, "w", zipfile.ZIP_DEFLATED) as archive:
            for path in sorted(Path().rglob("*")):
                if path.is_file() and "__pycache__" not in path.parts:
                    archive.write(path)
