"""Finding an encoder's files in a directory or on the Hugging Face Hub, and reading its config."""

import json
import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from textmill.components.fingerprint import compute_digest
from textmill.core.errors import TextmillError, format_list, make_missing_extra_error
from textmill.core.files import write_file

TOKENIZER_FILE, CONFIG_FILE = "tokenizer.json", "config.json"
_SHARD_INDEX_FILE = "model.safetensors.index.json"
_WEIGHTS_FILES = (  # in order of preference
    "onnx/model_quantized.onnx",
    "onnx/model.onnx",
    "model.onnx",
    "model.safetensors",
    _SHARD_INDEX_FILE,
)
# The sentence-transformers files that specify the pooling, the prompts and lowercasing.
_SETTINGS_FILES = (
    "1_Pooling/config.json",
    "config_sentence_transformers.json",
    "sentence_bert_config.json",
)
_POOLING_MODES = {
    "cls_token": "cls",
    "mean_tokens": "mean",
    "max_tokens": "max",
    "lasttoken": "last",
}


@dataclass
class Repository:
    """A local directory, or a Hugging Face repository named `ID[@REVISION]`."""

    name: str

    @property
    def is_local(self) -> bool:
        return Path(self.name).is_dir()

    def list_files(self) -> tuple[Repository, list[str]]:
        """Return this repository pinned to a commit, and the relative paths of its files.

        The Hub's response is cached permanently. The downloaded snapshots are consulted only if
        there is no cached response and HF_HUB_OFFLINE prevents a request.
        """
        if self.is_local:
            paths = Path(self.name).rglob("*")
            return self, [path.relative_to(self.name).as_posix() for path in paths]
        hub = _import_hub()
        repo_id, _, revision = self.name.partition("@")
        cache_directory = hub.cached_assets_path("textmill", "listings")
        cache_path = cache_directory / f"{compute_digest(self.name)}.json"
        if not cache_path.is_file():
            if hub.is_offline_mode():
                return self._list_cached_snapshot()
            try:
                info = hub.model_info(repo_id, revision=revision or None)
            except Exception as error:  # the type depends on the HTTP library of the hub's version
                raise self._make_unavailable_error(error) from None
            listing = [info.sha, [file.rfilename for file in info.siblings]]
            write_file(cache_path, json.dumps(listing))
        commit, files = json.loads(cache_path.read_bytes())
        return Repository(f"{repo_id}@{commit}"), files

    def _list_cached_snapshot(self) -> tuple[Repository, list[str]]:
        hub = _import_hub()
        repo_id, _, revision = self.name.partition("@")
        try:
            repos = hub.scan_cache_dir(hub.constants.HF_HUB_CACHE).repos
        except hub.CacheNotFound:
            repos = []
        snapshots = [
            snapshot
            for repo in repos
            if (repo.repo_type, repo.repo_id) == ("model", repo_id)
            for snapshot in repo.revisions
            if not revision
            or revision in snapshot.refs
            or snapshot.commit_hash.startswith(revision)
        ]
        if not snapshots:
            raise TextmillError(
                f"The encoder '{self.name}' is neither a directory nor in the Hugging Face cache, "
                "and HF_HUB_OFFLINE is set. Unset it for one run, to download the encoder."
            )
        # A download by commit hash records no ref, so `main` may be absent.
        snapshot = max(snapshots, key=lambda entry: ("main" in entry.refs, entry.last_modified))
        _, files = Repository(str(snapshot.snapshot_path)).list_files()
        return Repository(f"{repo_id}@{snapshot.commit_hash}"), files

    def fetch_file(self, file: str) -> Path:
        """Return the local path of `file`, downloading it if necessary."""
        if self.is_local:
            return Path(self.name, file).absolute()
        hub = _import_hub()
        repo_id, _, revision = self.name.partition("@")
        try:
            return Path(hub.hf_hub_download(repo_id, file, revision=revision or None))
        except (OSError, ValueError) as error:
            raise self._make_unavailable_error(error) from None

    def _make_unavailable_error(self, error: Exception) -> TextmillError:
        return TextmillError(
            f"The encoder '{self.name}' is unavailable. It must be a directory or a Hugging Face "
            f"ID, and the first use needs the network. huggingface_hub reported: {str(error)[:200]}"
        )


def _import_hub() -> Any:
    try:
        import huggingface_hub
    except ImportError:
        raise make_missing_extra_error("The encoder block", "encoder") from None
    return huggingface_hub


def find_encoder_files(name: str) -> tuple[Repository, list[str]]:
    """Return the pinned repository, and the files that determine the encoder's output.

    The weights are first and the tokenizer second. `name` may end in `:FILE` to select the weights.
    """
    match = re.fullmatch(r"(.+):([^:]+\.(?:onnx|safetensors|json))", name)
    repository, available_files = Repository(match[1] if match else name).list_files()
    candidates = [match[2]] if match else _WEIGHTS_FILES
    weights_file = next((file for file in candidates if file in available_files), None)
    if weights_file is None or TOKENIZER_FILE not in available_files:
        raise TextmillError(
            f"The encoder '{name}' must have {TOKENIZER_FILE} and one of {format_list(candidates)}."
        )
    if weights_file == _SHARD_INDEX_FILE:
        shard_index = json.loads(repository.fetch_file(weights_file).read_bytes())
        model_files = [CONFIG_FILE, *sorted(set(shard_index["weight_map"].values()))]
    elif weights_file.endswith(".onnx"):
        model_files = _find_external_data_files(repository, weights_file, available_files)
    else:
        model_files = [CONFIG_FILE]
    settings_files = [file for file in _SETTINGS_FILES if file in available_files]
    return repository, [weights_file, TOKENIZER_FILE, *model_files, *settings_files]


def _find_external_data_files(
    repository: Repository, graph_file: str, available_files: list[str]
) -> list[str]:
    """Return the files that an ONNX graph references as the `location` of its tensors."""
    graph = repository.fetch_file(graph_file).read_bytes()
    # The protobuf encoding of such an entry is the key, the value's length in one byte, the value.
    names = {
        graph[match.end() : match.end() + ord(match[1])].decode(errors="replace")
        for match in re.finditer(rb"(?s)\n\x08location\x12(.)", graph)
    }
    directory = PurePosixPath(graph_file).parent
    files = sorted((directory / name).as_posix() for name in names)
    if missing_files := [file for file in files if file not in available_files]:
        raise TextmillError(f"The encoder '{repository.name}' lacks {format_list(missing_files)}.")
    return files


def read_embedding_settings(paths_by_file: dict[str, Path]) -> dict[str, Any]:
    """Return the pooling, prefix and lowercasing that a sentence-transformers model specifies."""

    def read_config(file: str) -> Any:
        return json.loads(paths_by_file[file].read_bytes()) if file in paths_by_file else {}

    pooling_config, prompt_config, tokenizer_config = map(read_config, _SETTINGS_FILES)
    return {
        "pooling": _get_pooling_mode(pooling_config),
        "prefix": _select_prompt(prompt_config),
        "lowercase": bool(tokenizer_config.get("do_lower_case")),
    }


def _get_pooling_mode(config: dict[str, Any]) -> str:
    """Return the mode that `pooling_mode` or a `pooling_mode_*` flag sets; "mean" by default."""
    if isinstance(mode_name := config.get("pooling_mode"), str):
        modes = [mode_name.removesuffix("token")]
    else:
        modes = [mode for key, mode in _POOLING_MODES.items() if config.get(f"pooling_mode_{key}")]
    return next((mode for mode in modes if mode in _POOLING_MODES.values()), "mean")


def _select_prompt(config: dict[str, Any]) -> str:
    prompts = {name.lower(): text for name, text in (config.get("prompts") or {}).items()}
    preferred_names = ("classification", str(config.get("default_prompt_name")).lower(), "query")
    return next((prompts[name] for name in preferred_names if name in prompts), "")
