"""The peer systems, as their users would write them.

python benchmarks/peers.py PEER TRAIN MODEL [TEST]

With TEST, the macro F1 is written to MODEL.score. Libraries are imported inside the functions, so
that a peer's time includes only the imports that it needs.
"""

import csv
import gzip
import random
import re
import sys
from pathlib import Path

TOKEN_PATTERN = re.compile(r"\w+|[^\w\s]")


def build_sklearn_pipeline(memory=None):
    """Return the peer "scikit-learn". `memory` is a directory that caches its features."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import FeatureUnion, Pipeline
    from sklearn.svm import LinearSVC

    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), sublinear_tf=True)
    features = FeatureUnion([("words", words), ("characters", characters)])
    return Pipeline(
        [("features", features), ("svm", LinearSVC(C=0.2, class_weight="balanced"))], memory=memory
    )


def build_character_pipeline():
    """Return the peer "characters"."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import LinearSVC

    vectorizer = TfidfVectorizer(analyzer="char", ngram_range=(1, 4), sublinear_tf=True)
    return make_pipeline(vectorizer, LinearSVC(C=1, class_weight="balanced"))


def tokenize_text(text: str) -> str:
    return " ".join(TOKEN_PATTERN.findall(text.lower()))


def train_fasttext(texts, labels, model_path: str) -> None:
    import fasttext

    # fastText reads its input in order, so shuffle it. A label ends at a space, so escape those.
    input_path = f"{model_path}.txt"
    order = random.Random(0).sample(range(len(texts)), len(texts))
    with open(input_path, "w", encoding="utf-8") as stream:
        stream.writelines(
            f"__label__{labels[index].replace(' ', '~')} {tokenize_text(texts[index])}\n"
            for index in order
        )
    model = fasttext.train_supervised(
        input_path, epoch=25, wordNgrams=2, lr=0.5, dim=50, thread=2, verbose=0
    )
    model.save_model(model_path)


def load_predictor(peer: str, model_path: str):
    """Return a function from texts to predicted labels, for a saved model."""
    if peer == "scikit-learn":
        import joblib

        return joblib.load(model_path).predict
    import fasttext

    model = fasttext.load_model(model_path)

    def predict_labels(texts):
        top_labels, _ = model.predict(list(map(tokenize_text, texts)))
        return [labels[0].removeprefix("__label__") for labels in top_labels]

    return predict_labels


def read_csv(path: str):
    """Return the texts and the labels of a CSV file, which may be gzipped."""
    csv.field_size_limit(1 << 30)
    open_file = gzip.open if path.endswith(".gz") else open
    with open_file(path, "rt", newline="", encoding="utf-8") as stream:
        rows = [(row["text"], row["label"]) for row in csv.DictReader(stream)]
    return zip(*rows, strict=True)


def main():
    peer, train_path, model_path, *test_paths = sys.argv[1:]
    texts, labels = read_csv(train_path)
    if peer == "fastText":
        train_fasttext(texts, labels, model_path)
        predict = load_predictor(peer, model_path) if test_paths else None
    else:
        import joblib

        model = build_sklearn_pipeline() if peer == "scikit-learn" else build_character_pipeline()
        joblib.dump(model.fit(texts, labels), model_path)
        predict = model.predict
    for test_path in test_paths:
        from sklearn.metrics import f1_score

        test_texts, gold = read_csv(test_path)
        predicted = [label.replace("~", " ") for label in predict(test_texts)]
        Path(f"{model_path}.score").write_text(str(f1_score(gold, predicted, average="macro")))


if __name__ == "__main__":
    main()
