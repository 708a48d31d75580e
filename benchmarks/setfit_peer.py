"""SetFit, as its guide trains it. It needs a separate virtual environment.

python benchmarks/setfit_peer.py TRAIN TEST SCORE

The macro F1 is written to SCORE. Unlabelled rows are dropped, since SetFit does not use them.
"""

import csv
import gzip
import sys
import tempfile
from pathlib import Path

from datasets import Dataset
from setfit import SetFitModel, Trainer, TrainingArguments
from sklearn.metrics import f1_score

# By default SetFit trains on every pair of rows: 1.4 million pairs for 1,200 rows.
MAX_ROWS_FOR_ALL_PAIRS = 100


def read_labelled_rows(path):
    open_file = gzip.open if path.endswith(".gz") else open
    with open_file(path, "rt", newline="") as stream:
        return [row for row in csv.DictReader(stream) if row["label"]]


def main():
    training_rows, test_rows = map(read_labelled_rows, sys.argv[1:3])
    model = SetFitModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    sampling = {"num_iterations": 10} if len(training_rows) > MAX_ROWS_FOR_ALL_PAIRS else {}
    with tempfile.TemporaryDirectory() as directory:
        arguments = TrainingArguments(directory, save_strategy="no", report_to="none", **sampling)
        Trainer(model=model, args=arguments, train_dataset=Dataset.from_list(training_rows)).train()
    predicted = model.predict([row["text"] for row in test_rows])
    score = f1_score([row["label"] for row in test_rows], predicted, average="macro")
    Path(sys.argv[3]).write_text(str(score))


if __name__ == "__main__":
    main()
