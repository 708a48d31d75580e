"""Papers' recipes reproduce their published scores. The slower recipes are in benchmarks/."""

import pytest
from support import read_json


@pytest.mark.parametrize(
    ("dataset", "recipe", "test_set", "measure", "expected"),
    [
        ("semeval-2013", "swiss-chocolate-2015", "twitter2013", "f1_pn", 0.6946),
        ("semeval-2013-term", "nrc-2013-term", "twitter2013", "f1_pn", 0.8893),
        ("semeval-2018-ar", "tw-star-2018-ar", "test", "jaccard", 0.465),
        ("semeval-2018-es", "tw-star-2018-es", "test", "jaccard", 0.438),
        ("hcr", "baldridge-2011", "dev", "accuracy", 0.605),
    ],
)
def test_the_score_is_at_most_one_point_below_the_published_one(
    cli, shared_data, dataset, recipe, test_set, measure, expected
):
    cli("train", "--dataset", dataset, "--recipe", recipe, "--out", "m")
    actual = read_json("m/metrics.json")[test_set][measure]
    assert actual >= expected - 0.01


def test_training_reports_rater_disagreement(cli, shared_data):
    output = cli("train", "--dataset", "debate08-votes", "--recipe", "fast", "--out", "m").out
    assert "raters disagree with each other" in output


def test_a_file_without_a_header_is_detected_and_trained_on(cli, shared_data):
    path = shared_data / "corpora/sms-spam/SMSSpamCollection"
    assert "5,574 rows, no header" in cli("train", path, "--recipe", "fast", "--out", "m").err
    assert read_json("m/metrics.json")["test"]["accuracy"] > 0.97
