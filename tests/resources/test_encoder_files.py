"""Finding an encoder in a Hugging Face cache while HF_HUB_OFFLINE is set."""

import os
from pathlib import Path

import pytest
import textmill
from textmill.resources.encoder import Encoder

OLD_COMMIT, NEW_COMMIT = "a" * 40, "b" * 40
REPOSITORY = Path("hub/models--org--encoder")
FILES = ["model.safetensors", "tokenizer.json", "config.json", "1_Pooling/config.json"]


@pytest.fixture(autouse=True)
def offline_cache(monkeypatch, tmp_path):
    constants = pytest.importorskip("huggingface_hub.constants", reason="needs the extra `encoder`")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path / "assets"))


def write_cache(refs):
    for timestamp, commit in enumerate([OLD_COMMIT, NEW_COMMIT], 1):
        for name in FILES:
            path = REPOSITORY / "snapshots" / commit / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("{}")
            os.utime(path, (timestamp, timestamp))
    (REPOSITORY / "refs").mkdir()
    for name, commit in refs.items():
        (REPOSITORY / "refs" / name).write_text(commit)


@pytest.mark.parametrize(
    ("name", "refs", "commit"),
    [
        ("org/encoder", {"main": OLD_COMMIT}, OLD_COMMIT),
        ("org/encoder:model.safetensors", {}, NEW_COMMIT),
        ("org/encoder@v1", {"main": NEW_COMMIT, "v1": OLD_COMMIT}, OLD_COMMIT),
        (f"org/encoder@{OLD_COMMIT}", {"main": NEW_COMMIT}, OLD_COMMIT),
    ],
)
def test_cached_encoder_is_found_and_pinned(name, refs, commit):
    write_cache(refs)
    encoder = Encoder.from_files(Encoder.fetch_files(name), name)
    assert encoder.state["name"] == f"org/encoder@{commit}"
    snapshot_directory = Path.cwd() / REPOSITORY / "snapshots" / commit
    assert encoder.paths == [snapshot_directory / file for file in FILES]
    assert not list(Path("assets").rglob("*.json"))  # a partial listing must not be cached


@pytest.mark.parametrize(
    ("name", "has_cache"), [("org/encoder", False), ("org/other", True), ("org/encoder@v2", True)]
)
def test_uncached_encoder_raises_an_offline_error(name, has_cache):
    if has_cache:
        write_cache({"main": NEW_COMMIT})
    with pytest.raises(textmill.TextmillError, match="HF_HUB_OFFLINE is set"):
        Encoder.fetch_files(name)
