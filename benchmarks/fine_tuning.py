"""Full fine-tuning with the customary hyperparameters of transformers.

python benchmarks/fine_tuning.py TRAIN TEST SCORE

TRAIN and TEST are gzipped CSV files. The accuracy is written to SCORE.
"""

import csv
import gzip
import sys
from functools import partial
from pathlib import Path

import torch
import transformers
from torch.utils.data import DataLoader

MODEL_NAME = "FacebookAI/roberta-base"
EPOCH_COUNT, BATCH_SIZE, LEARNING_RATE = 3, 32, 2e-5


def read_rows(path):
    with gzip.open(path, "rt", newline="") as stream:
        return list(csv.DictReader(stream))


def build_batch(tokenizer, classes, rows):
    batch = tokenizer([row["text"] for row in rows], padding=True, return_tensors="pt")
    return {**batch, "labels": torch.tensor([classes.index(row["label"]) for row in rows])}


def run_forward_pass(model, batch):
    # Like the recipe `tuned`, use bfloat16 if the processor supports it.
    with torch.autocast("cpu", torch.bfloat16, torch.cpu._is_avx512_bf16_supported()):
        return model(**batch)


def train_model(model, batches):
    optimiser = torch.optim.AdamW(model.parameters(), LEARNING_RATE, weight_decay=0, fused=True)
    step_count = EPOCH_COUNT * len(batches)
    scheduler = transformers.get_linear_schedule_with_warmup(optimiser, 0, step_count)
    model.train()
    for _ in range(EPOCH_COUNT):
        for batch in batches:
            run_forward_pass(model, batch).loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimiser.step()
            scheduler.step()
            optimiser.zero_grad()


def compute_accuracy(model, batches):
    model.eval()
    correct_count = 0
    with torch.no_grad():
        for batch in batches:
            predicted = run_forward_pass(model, batch).logits.argmax(dim=1)
            correct_count += int((predicted == batch["labels"]).sum())
    return correct_count / len(batches.dataset)


def main():
    transformers.set_seed(0)
    training_rows, test_rows = map(read_rows, sys.argv[1:3])
    classes = sorted({row["label"] for row in training_rows})
    collate = partial(build_batch, transformers.AutoTokenizer.from_pretrained(MODEL_NAME), classes)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        MODEL_NAME, num_labels=len(classes)
    )
    train_model(model, DataLoader(training_rows, BATCH_SIZE, shuffle=True, collate_fn=collate))
    accuracy = compute_accuracy(model, DataLoader(test_rows, BATCH_SIZE, collate_fn=collate))
    Path(sys.argv[3]).write_text(str(accuracy))


if __name__ == "__main__":
    main()
