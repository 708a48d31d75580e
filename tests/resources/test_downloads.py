"""Downloading data sets and resources, from a local mirror of their hosts."""

import gzip
import hashlib
import io
import shlex
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest
from download_fixtures import make_served_path, publish_downloads, write_zip
from support import generate_reviews, read_json, write_csv
from textmill.core.decoding import open_bytes
from textmill.core.settings import to_yaml
from textmill.corpus.datasets import load_catalogue
from textmill.project.fingerprints import load_run
from textmill.resources.download import load_download_catalogue

URL = "https://publisher.invalid/files/rows-v1.zip"


@pytest.fixture
def empty_mirror(monkeypatch, server):
    """The directory of an empty mirror, with an empty cache and no TEXTMILL_DATA."""
    monkeypatch.setenv("TEXTMILL_CACHE", str(Path("cache").absolute()))
    monkeypatch.delenv("TEXTMILL_DATA", raising=False)
    yield server
    for host_directory in server.iterdir():
        shutil.rmtree(host_directory)


def define_dataset(**download):
    """Define the data set `rows` with these download settings, and return its file's content."""
    path = write_csv("generated.csv", generate_reviews(90))
    content = path.read_bytes()
    path.unlink()
    file_info = {"size": len(content), "sha256": hashlib.sha256(content).hexdigest()}
    entry = {
        "about": "Some rows",
        "makers": "Authors",
        "terms": "research only",
        "train": ["rows/train.csv"],
        "download": {"files": {"rows/train.csv": file_info}} | download,
    }
    Path("data/sets").mkdir(parents=True)
    Path("data/sets/rows.yaml").write_text(to_yaml(entry))
    return content


def train_on_dataset(cli, status=0):
    """Train on the data set `rows`, and return stderr."""
    return cli("train", "--dataset", "rows", "--recipe", "fast", "--out", "m", status=status).err


def build_tar(name, content):
    buffer, info = io.BytesIO(), tarfile.TarInfo(name)
    info.size = len(content)
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        archive.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


def test_unrestricted_files_download_on_first_use_and_if_corrupt(cli, empty_mirror):
    content = define_dataset(url=URL)
    write_zip(make_served_path(empty_mirror, URL), {"v1/train.csv.gz": gzip.compress(content)})
    assert "Fetching rows, by Authors" in train_on_dataset(cli)
    assert "Fetching" not in train_on_dataset(cli)
    cached_path = Path(cli("data", "get", "rows").out.strip())
    cached_path.write_bytes(cached_path.read_bytes()[:20])
    assert "Fetching" in train_on_dataset(cli)


def test_restricted_files_require_accepting_their_terms(cli, empty_mirror):
    content = define_dataset(url=URL, restricted=True)
    write_zip(make_served_path(empty_mirror, URL), {"train.csv": content})
    train_message = train_on_dataset(cli, status=2)
    get_message = cli("data", "get", "--dataset", "rows", status=2).err
    for message in (train_message, get_message):
        assert "research only" in message
        assert "Fetching" not in message
    _, *suggested_arguments = shlex.split(get_message.splitlines()[-1])
    cli(*suggested_arguments)
    train_on_dataset(cli)


@pytest.mark.parametrize(
    ("response", "expected_message"),
    [
        (None, "status 404: it may have moved"),
        (b"<html>Sign in</html>", "no longer holds train.csv"),
        ({"other.csv": b"a,b"}, "no longer holds train.csv"),
        ({"train.csv": b"text,label"}, "checksum differs"),
    ],
)
def test_error_identifies_a_moved_or_changed_file(cli, empty_mirror, response, expected_message):
    define_dataset(url=URL)
    if isinstance(response, dict):
        write_zip(make_served_path(empty_mirror, URL), response)
    elif response:
        make_served_path(empty_mirror, URL).write_bytes(response)
    message = train_on_dataset(cli, status=2)
    assert expected_message in message
    assert URL.partition("//")[2] in message
    assert "--from" in message


@pytest.mark.parametrize("source", ["file", "renamed", "compressed", "archive", "directory"])
def test_from_option_finds_files_by_name_and_content(cli, empty_mirror, source):
    content = define_dataset(by_hand="It requires registration.")
    assert "requires registration" in train_on_dataset(cli, status=2)
    archive = ("all.tar.gz", build_tar("nested/twice/train.csv", content))
    name, file_content = {
        "file": ("TRAIN.csv", content),
        "renamed": ("train (1).csv", content),
        "compressed": ("train.csv.gz", gzip.compress(content)),
        "archive": archive,
        "directory": archive,
    }[source]
    directory = Path("downloaded")
    directory.mkdir()
    (directory / "corrupt.zip").write_bytes(b"PK")
    (directory / name).write_bytes(file_content)
    cli("data", "get", "rows", "--from", directory if source == "directory" else directory / name)
    shutil.rmtree(directory)
    train_on_dataset(cli)


def test_source_distribution_is_downloaded_with_pip(cli, empty_mirror, monkeypatch):
    content = define_dataset(requirement="package==1", sha256="0" * 64, archive="inner.tar.gz")
    exit_statuses = [1, 0]

    def simulate_pip(command, **options):
        distribution = build_tar("package/inner.tar.gz", build_tar("inner/train.csv", content))
        Path(command[-1], "package-1.tar.gz").write_bytes(distribution)
        return subprocess.CompletedProcess(command, exit_statuses.pop(0), "", "connection lost")

    monkeypatch.setattr(subprocess, "run", simulate_pip)
    assert "connection lost" in cli("data", "get", "rows", status=2).err
    assert Path(cli("data", "get", "rows").out.strip()).read_bytes() == content


def test_files_in_the_data_directory_may_be_compressed(cli, empty_mirror, monkeypatch):
    content = define_dataset(by_hand="It requires registration.")
    Path("user_data/rows").mkdir(parents=True)
    Path("user_data/rows/train.csv.gz").write_bytes(gzip.compress(content))
    monkeypatch.setenv("TEXTMILL_DATA", "user_data")
    train_on_dataset(cli)


def test_one_error_lists_all_missing_requirements(cli, empty_mirror, train_csv):
    command = ["train", train_csv, "--recipe", "nrc-2013-term", "--term", "label", "--out", "m"]
    message = cli(*command, "--dataset", "semeval-2013", status=2).err
    lexicons = ["mpqa", "bing-liu", "nrc-emotion-2013", "nrc-hashtag", "sentiment140"]
    for name in ["semeval-2013", *lexicons]:
        assert f"\n  {name}: by" in message


def test_error_suggests_dropping_blocks_with_missing_resources(cli, empty_mirror, train_csv):
    command = ["train", train_csv, "--recipe", "nrc-2013", "--out", "m"]
    option, setting = shlex.split(cli(*command, status=2).err.splitlines()[-1])
    cli(*command, option, setting)
    dropped_blocks = setting.partition("[")[2].rstrip("]").split(", ")
    params = {"dataset": str(train_csv), "recipe": "nrc-2013", "select": {"drop": dropped_blocks}}
    blocks = load_run(params).specs.extract.blocks
    assert "words" in blocks
    assert "clusters" not in blocks


def test_every_catalogue_file_has_a_source(empty_mirror):
    for name, requirement in load_catalogue().items():
        assert len(requirement.list_remote_files()) == len(requirement.list_missing_paths()), name
    for name, download in load_download_catalogue().items():
        assert bool(download.url) != bool(download.by_hand), name


def test_goemotions_is_read_in_its_published_format(cli, empty_mirror):
    label_ids = {"positive": "17,18", "negative": "2", "neutral": "27"}
    base_url = load_download_catalogue()["goemotions"].url
    for seed, split_name in enumerate(("train", "dev", "test")):
        rows = generate_reviews(90, seed, noise=0)
        lines = [f"{row['text']}\t{label_ids[row['label']]}\t{row['id']}\n" for row in rows]
        url = f"{base_url}goemotions/data/{split_name}.tsv"
        make_served_path(empty_mirror, url).write_text("".join(lines))
    stderr = cli("train", "--dataset", "goemotions", "--recipe", "fast", "--out", "m").err
    for name in ("anger", "joy", "love", "neutral"):
        assert f"{name} 60" in stderr


def test_files_outside_the_class_directories_are_skipped(cli):
    rows = generate_reviews(60)
    files = {f"all/train/{row['label']}/{row['id']}.txt": row["text"] for row in rows}
    write_zip("all.zip", files | {"all/train/labeledBow.feat": "0:1 " * 3_000_000})
    stderr = cli("train", "all.zip", "--inside", "train", "--recipe", "fast", "--out", "m").err
    assert "left out labeledBow.feat" in stderr


@pytest.mark.parametrize(
    ("dataset", "recipe", "measure", "published_score"),  # negated if lower is better
    [
        ("semeval-2018-en", "tw-star-2018-en", "jaccard", 0.481),
        ("semeval-2017-c", "omam-2017-c", "macro_mae", -0.895),
    ],
)
def test_download_and_train_reproduce_a_published_score(
    cli, shared_data, empty_mirror, dataset, recipe, measure, published_score
):
    publish_downloads(shared_data, empty_mirror)
    cli("data", "get", "--recipe", recipe, "--dataset", dataset, "--accept-terms")
    cli("train", "--recipe", recipe, "--dataset", dataset, "--out", "m")
    score = read_json("m/metrics.json")["test"][measure]
    assert (score if published_score > 0 else -score) >= published_score - 0.01


def test_every_download_provides_its_catalogued_files(cli, shared_data, empty_mirror):
    publish_downloads(shared_data, empty_mirror)
    unmirrored = ("vader-", "imdb", "goemotions", "sentiment140-bigrams")  # not in `shared_data`
    requirements = [
        requirement
        for name, requirement in load_catalogue().items()
        if not name.startswith(unmirrored)
    ]
    downloadable = [entry.name for entry in requirements if entry.get_status() != "with --from"]
    cli("data", "get", *downloadable, "--accept-terms")
    cli("data", "get", *(entry.name for entry in requirements), "imdb", "--from", shared_data)
    for requirement in requirements:
        if not requirement.origin.find_remote_file(requirement.relative_paths[0]):
            continue
        for path in requirement.relative_paths:
            with (
                open_bytes(requirement.origin.find_local_file(path)) as actual,
                open_bytes(shared_data / path) as expected,
            ):
                assert actual.read() == expected.read(), path
