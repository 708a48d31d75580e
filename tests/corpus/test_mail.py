"""Email is reduced to the sender's text, and threads are used as groups."""

import mailbox
from email.message import EmailMessage
from pathlib import Path

import pytest
import textmill
from support import generate_reviews, ingest_corpus, make_run, write_csv
from textmill.corpus.mail import extract_sender_text, find_threads
from textmill.training.graph import DIVIDE

ROWS = generate_reviews(60, noise=0)
QUOTE_AND_SIGNATURE = (
    "\n\nOn Mon, 6 Jan 2025 at 10:00, Ann <ann@example.invalid> wrote:\n> an older word\n\n"
    "-- \nBo, of the SECRET desk\n_______________________________\nSECRET mailing list\n"
)


def build_message(index, row, html=False):
    message = EmailMessage()
    message["From"], message["To"] = "bo@example.invalid", f"{row['label']}@example.invalid"
    message["Subject"] = f"{'Re: ' * (index % 2)}[list] café {index // 2}"
    message["X-Gmail-Labels"] = f"Inbox,{row['label']}"
    body = (
        f"<p>{row['text']}</p><blockquote>older</blockquote>"
        if html
        else row["text"] + QUOTE_AND_SIGNATURE
    )
    message.set_content(body, subtype="html" if html else "plain", cte="base64")
    return message


def test_eml_mbox_and_a_mail_column_give_the_same_corpus():
    mbox = mailbox.mbox("t.mbox")
    for index, row in enumerate(ROWS):
        message = build_message(index, row, html=index % 5 == 0)
        mbox.add(message)
        Path("d", row["label"]).mkdir(parents=True, exist_ok=True)
        Path("d", row["label"], f"{index}.eml").write_bytes(bytes(message))
    mbox.close()
    write_csv(
        "t.csv",
        [
            {"raw": str(build_message(index, row)), "label": row["label"]}
            for index, row in enumerate(ROWS)
        ],
    )
    expected = sorted(
        (f"café {index // 2}\n\n{row['text']}", row["label"]) for index, row in enumerate(ROWS)
    )
    for name in ("t.mbox", "d", "t.csv"):
        dataset = make_run(name).get_output(DIVIDE)
        texts = dataset.corpus["text0"]
        assert sorted(zip(texts, dataset.corpus["label"], strict=True)) == expected, name
        test_subjects, training_subjects = (
            {texts[index].split("\n")[0] for index in rows}
            for rows in (dataset.test_sets["test"], dataset.training_rows)
        )
        assert test_subjects and not test_subjects & training_subjects
    raw_corpus = ingest_corpus({"train": ["t.mbox"], "reader": {"raw_mail": True}})
    assert "SECRET" in raw_corpus["text0"][1]


def test_prediction_strips_mail_like_training():
    texts = [str(build_message(index, row)) for index, row in enumerate(ROWS)]
    model = textmill.Classifier("fast").fit(texts, [row["label"] for row in ROWS])
    reply = "love it\n\n-----Original Message-----\n"
    reply += "From: a\nSent: b\nTo: c\nSubject: d\n\nhate awful"
    assert (model.predict_proba([reply]) == model.predict_proba(["love it"])).all()


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("ann@example.invalid writes:\n> why?\nBecause.\n> how?\nSo.", "Because.\nSo."),
        ("It broke.\n\nKind regards,\nBo Berg\nHead of lamps", "It broke."),
        ("Thanks\nIt works now, after the second try with the new cable.", None),
        ("It broke.\nSent from my phone", "It broke."),
        ("Steps:\n-----------\n" + "one more step\n" * 20 + "done", None),
    ],
)
def test_sender_text_excludes_quotations_and_signatures(body, expected):
    assert extract_sender_text(body) == (expected or body)


def test_threads_follow_references_and_not_a_common_subject():
    def format_message(subject, extra_headers=""):
        return f"From: a\nSubject: {subject}\n{extra_headers}\nwords"

    first, second, third, fourth = find_threads(
        [
            format_message("Help", "Message-ID: <1>\n"),
            format_message("New name", "References: <0> <1>\n"),
            format_message("Help"),
            format_message("Help", "Message-ID: <2>\n"),
        ]
    )
    assert first == second and len({first, third, fourth}) == 3
