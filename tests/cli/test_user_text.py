"""User text is escaped on a terminal and in an induced lexicon."""

import sys
from pathlib import Path

import textmill
from support import generate_reviews, parse_csv, write_csv
from textmill.resources.lexicon_formats import escape_term, read_term_table

CONTROL_TEXT = "red \x1b[31m and \x9b0m\r back"


def test_control_characters_are_escaped_only_on_a_terminal(cli, model, monkeypatch):
    rows = [{"id": f"\x1b{index}", "text": f"{CONTROL_TEXT} {index}"} for index in range(3)]
    write_csv("new.csv", rows)
    piped_rows = parse_csv(cli("predict", model, "new.csv", "--keep-columns").out)
    assert [row["text"] for row in piped_rows] == [row["text"] for row in rows]
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    write_csv("pool.csv", [*generate_reviews(30), *rows])
    for arguments in (
        ("predict", model, "new.csv", "--keep-columns"),
        ("predict", model, "new.csv", "--semeval"),
        ("suggest", "pool.csv", "--recipe", "fast"),
    ):
        stdout = cli(*arguments).out
        assert "\\x1b" in stdout
        assert set(stdout).isdisjoint("\x1b\x9b\r")


def test_every_escaped_term_reads_back_unchanged():
    terms = ["=)", "=1+1", "@home", "-_-", "+1", "'=)", "''-", '"', "'tis", "plain"]
    cells = list(map(escape_term, terms))
    assert not any(cell.startswith(tuple('=+-@"')) for cell in cells)
    Path("l.tsv").write_text("".join(f"{cell}\t1.5\t3\t0\n" for cell in cells))
    assert [term for term, _, _ in read_term_table([Path("l.tsv")])] == terms


def test_an_induced_lexicon_starts_no_cell_with_a_formula(cli):
    emoticons = {"positive": "=)", "negative": "=(", "neutral": ""}
    rows = [
        row | {"text": f"{row['text']} {emoticons[row['label']]}"} for row in generate_reviews(60)
    ]
    cli("lexicon", write_csv("t.csv", rows), "--out", "l.tsv")
    lines = Path("l.tsv").read_text().splitlines()
    assert not any(line.startswith("=") for line in lines)
    score = next(line.split("\t")[1] for line in lines if line.startswith("'=)"))
    assert f"{textmill.load_lexicon('l.tsv').sum_scores(['=)']):.3f}" == score
