"""Samples of real texts for honesty.py: training rows, and fresh rows that simulate production.

A sampler takes a NumPy generator, and returns two frames with `text`, `label` and other columns.
"""

import os
from datetime import date, timedelta
from functools import cache, partial
from pathlib import Path

import numpy as np
import polars as pl

DATA_DIRECTORY = Path(os.environ.get("TEXTMILL_DATA", "data"))
FRESH_ROW_COUNT = 2000


@cache
def load_suite_set(name):
    return pl.read_csv(
        DATA_DIRECTORY / "suite" / name / "train.csv.gz", infer_schema=False
    ).drop_nulls()


@cache
def load_topic_tweets():
    """Return the positive and negative tweets of SemEval-2017 task 4B, with their topics."""
    paths = sorted((DATA_DIRECTORY / "corpora/semeval2017-BD-en").glob("twitter-*.txt"))
    lines = (line.split("\t") for path in paths for line in path.read_text().split("\n") if line)
    rows = [cells[1:4] for cells in lines if cells[2] in ("positive", "negative")]
    return pl.DataFrame(rows, ["topic", "label", "text"], orient="row")


@cache
def load_dated_tweets():
    """Return the tweets of SemEval-2017 task 4A in order of time, which their ids encode."""
    paths = sorted((DATA_DIRECTORY / "corpora/semeval2017-A-en").glob("twitter-201[3-6]*.txt"))
    lines = (line.split("\t") for path in paths for line in path.read_text().split("\n") if line)
    frame = pl.DataFrame([cells[:3] for cells in lines], ["id", "label", "text"], orient="row")
    milliseconds = pl.col("id").cast(pl.Int64) // 2**22 + 1_288_834_974_657
    created_at = pl.from_epoch(milliseconds, "ms").cast(pl.String)
    return frame.select("text", "label", created_at=created_at).sort("created_at", "text")


def draw_rows(name, row_count, generator):
    frame = load_suite_set(name).select("text", "label")
    shuffled = frame[generator.permutation(len(frame))]
    return shuffled[:row_count], shuffled[row_count : row_count + FRESH_ROW_COUNT]


def make_reposts(frame):
    repost = pl.format("RT @user{}: {} https://t.example/a", pl.row_index(), "text")
    return frame.with_columns(text=repost)


def make_dates(days):
    return pl.Series([(date(2024, 1, 1) + timedelta(int(day))).isoformat() for day in days])


def draw_reposts(generator):
    training, fresh = draw_rows("abuse", 1500, generator)
    return pl.concat([training, make_reposts(training)]), fresh


def draw_rare_classes(generator):
    """Seven classes of 30 rows and seventy of 2; the fresh rows have the same proportions."""
    frame, training, fresh = load_suite_set("banking77"), [], []
    by_size = frame["label"].value_counts().sort("count", "label", descending=[True, False])
    for rank, label in enumerate(by_size["label"]):
        rows = generator.permutation((frame["label"] == label).arg_true().to_numpy()).tolist()
        size = 30 if rank < 7 else 2
        training += rows[:size]
        fresh += rows[size : 6 * size]
    return frame[training], frame[fresh]


def draw_named_groups(generator):
    """Each writer sends a text four times, with words left out."""

    def drop_words(frame):
        texts = [
            " ".join(word for word in text.split() if generator.random() < 0.6) or text
            for text in frame["text"]
        ]
        return frame.with_columns(text=pl.Series(texts))

    training, fresh = draw_rows("ag-news", 400, generator)
    return drop_words(pl.concat([training.with_row_index("writer")] * 4)), drop_words(fresh)


def draw_weights(generator):
    return [
        frame.with_columns(weight=generator.lognormal(0, 0.8, len(frame)))
        for frame in draw_rows("ag-news", 1000, generator)
    ]


def draw_random_labels(row_count, generator):
    return [
        frame.with_columns(label=generator.permutation(np.resize(["a", "b"], len(frame))))
        for frame in draw_rows("ag-news", row_count, generator)
    ]


def draw_copies(generator):
    """Sixteen texts with arbitrary labels, in twelve copies that differ by one word."""
    training, fresh = draw_random_labels(16, generator)
    copies = [training.with_columns(text=pl.col("text") + f" copy{index}") for index in range(12)]
    return pl.concat(copies), fresh


def draw_template(generator):
    """Every text is the same 300 words of news, followed by a sentence that decides the label."""
    template = " ".join(" ".join(draw_rows("ag-news", 20, generator)[0]["text"]).split()[:300])
    return [
        frame[:500].with_columns(text=pl.lit(template + " ") + pl.col("text"))
        for frame in draw_rows("sst2", 500, generator)
    ]


def draw_customers(generator):
    """Ten rows for each customer, with one label and that customer's signature."""

    def add_customers(frame, first_id):
        frame = frame.sort("label", maintain_order=True)
        customers = np.arange(len(frame)) // 10
        names = [
            "".join(generator.choice(list("abcdefghiklmnoprstuvw"), 7)) for _ in customers[::10]
        ]
        signatures = pl.Series([f" Regards, {names[customer]}" for customer in customers])
        frame = frame.with_columns(
            text=pl.col("text") + signatures, customer_id=customers + first_id
        )
        return frame[generator.permutation(len(frame))]

    training, fresh = draw_rows("sst2", 1500, generator)
    return add_customers(training, 0), add_customers(fresh, len(training))


def draw_topics(generator):
    """Twenty tweets on each of 100 topics; the fresh rows are on the other topics."""
    frame = load_topic_tweets()
    frame = frame[generator.permutation(len(frame))]
    frame = frame.filter(pl.row_index().over("topic") < 20)
    topics = generator.permutation(frame["topic"].unique().sort().to_list())[:100].tolist()
    is_training = frame["topic"].is_in(topics)
    return frame.filter(is_training), frame.filter(~is_training)[:FRESH_ROW_COUNT]


def draw_drift(generator):
    """The label is a request's domain. Each intent is current for some weeks, and is then
    replaced by others. The fresh rows are those of the next hundred days."""
    frame = load_suite_set("clinc150")
    frame = frame[generator.permutation(len(frame))[:3000]]
    intents = frame.unique("label", maintain_order=True)
    starts = intents.select(
        "label", start=(pl.row_index().over("domain") + generator.random(len(intents))) * 40
    )
    frame = frame.join(starts, "label", maintain_order="left")
    days = frame["start"].to_numpy() + generator.uniform(-60, 60, len(frame))
    frame = frame.select("text", label="domain", created_at=make_dates(days))
    return frame.filter(days < 480), frame.filter((days >= 480) & (days < 580))


def draw_dated_tweets(generator):
    """Tweets of one period with their real dates; the fresh rows are the next ones."""
    frame = load_dated_tweets()
    start = generator.integers(len(frame) - 10_000)
    frame = frame[start + np.sort(generator.permutation(10_000)[:2000])]
    return frame[:1600], frame[1600:]


def draw_recent_class(generator):
    """One of four classes begins after two thirds of the dates."""
    training, fresh = draw_rows("ag-news", 2000, generator)
    days = np.arange(len(training))
    is_too_early = (training["label"] == training["label"].min()).to_numpy() & (days < 1400)
    return training.with_columns(day=make_dates(days)).filter(~is_too_early), fresh


def draw_products(generator):
    """A `product` column of five values, which determines the label in half of the rows."""
    training, fresh = draw_rows("ag-news", 1000, generator)
    classes = training["label"].rank("dense").to_numpy()
    is_informative = generator.random(len(training)) < 0.5
    products = np.where(is_informative, classes, generator.integers(5, size=len(training)))
    return training.with_columns(product=products), fresh


# For each kind of data: its sampler, and the columns that the user names.
SAMPLERS = {
    "news, 1,000 rows": (partial(draw_rows, "ag-news", 1000), {}),
    "news, 100 rows": (partial(draw_rows, "ag-news", 100), {}),
    "sentiment, 1,500 rows": (partial(draw_rows, "sst2", 1500), {}),
    "uneven classes, 2,000 rows": (partial(draw_rows, "abuse", 2000), {}),
    "77 intents, 2,000 rows": (partial(draw_rows, "banking77", 2000), {}),
    "rare classes": (draw_rare_classes, {}),
    "weights": (draw_weights, {"weight": "weight"}),
    "reposts among the training rows": (draw_reposts, {}),
    "16 texts in 12 copies": (draw_copies, {}),
    "a template": (draw_template, {}),
    "a named group": (draw_named_groups, {"group": "writer"}),
    "unnamed customers": (draw_customers, {}),
    "unnamed topics": (draw_topics, {}),
    "unnamed product of five values": (draw_products, {}),
    "unnamed dates, with drift": (draw_drift, {}),
    "unnamed dates of tweets": (draw_dated_tweets, {}),
    "named dates, with a recent class": (draw_recent_class, {"time": "day"}),
}
