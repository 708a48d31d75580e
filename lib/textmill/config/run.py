"""One run of the stage graph under a configuration: lazy stage outputs, and their cache keys."""

import inspect
from collections.abc import Callable, Collection
from itertools import chain
from typing import Any, Literal

from textmill.components.fingerprint import compute_digest, compute_module_fingerprint, derive_key
from textmill.components.registry import Step, find_instances
from textmill.config.loading import Config
from textmill.config.requirements import ensure_requirements, find_data_requirements
from textmill.config.specs import resolve_specs
from textmill.core.files import hash_path_content
from textmill.core.parse_cache import parse_with_cache
from textmill.core.settings import Tree, to_json_bytes
from textmill.corpus.datasets import DataSet
from textmill.corpus.language import (
    ENGLISH,
    compute_language_fractions,
    format_language_note,
    get_dominant_language,
)
from textmill.io.reader_selection import select_reader
from textmill.resources.requirements import fetch_requirements
from textmill.training.graph import (
    DIVIDE,
    INGEST,
    Stage,
)
from textmill.training.ingest_spec import IngestSpec
from textmill.training.ingestion import IngestResult, ingest_dataset
from textmill.training.runtime import Runtime

IngestFunction = Callable[[IngestSpec, Runtime], IngestResult]


class Run:
    """The stages of one configuration. Each runs at most once, when its output is requested.

    `extra_blocks` is passed to `resolve_specs`. `ingest_function` replaces the ingest stage. With
    `cache_language`, the language that was detected for the same files is reused, so that the
    texts need not be read.
    """

    def __init__(
        self,
        config: Config,
        extra_blocks: Literal["all"] | Collection[str] = (),
        ingest_function: IngestFunction = ingest_dataset,
        cache_language: bool = False,
    ) -> None:
        self.config, self.ingest_function = config, ingest_function
        self.runtime = Runtime.from_worker_pool(config.run)
        self.outputs: dict[Stage[Any], Any] = {}  # callers may insert outputs that they loaded
        self._dependencies: dict[Stage[Any], Tree] = {}
        self.specs = resolve_specs(config, extra_blocks)
        self.notes: list[str] = []
        if config.raw_settings is not None:
            self._resolve_language(extra_blocks, cache_language)
        ensure_requirements(self.config, self.specs)
        # Locate every resource now, so that a missing one fails before any stage runs.
        for step in self.specs.extract.list_steps():
            self.runtime.resource_loader.fingerprint(step)

    def _resolve_language(
        self, extra_blocks: Literal["all"] | Collection[str], cache_language: bool
    ) -> None:
        """Detect the language of the texts, and update `config` and `specs` for it."""
        if fetch_requirements(find_data_requirements(self.specs)):
            return  # `ensure_requirements` reports them, together with any missing resources
        fractions = self._detect_languages(cache_language)
        previous_ingest_spec = self.specs.ingest
        self.config = self.config.with_language(get_dominant_language(fractions))
        if self.config.language != ENGLISH:
            self.specs = resolve_specs(self.config, extra_blocks)
        if self.specs.ingest != previous_ingest_spec:
            self.outputs, self._dependencies = {}, {}
        self.notes = [format_language_note(fractions)] if fractions else []

    def _detect_languages(self, use_cache: bool) -> dict[str, float]:
        """Return the fraction of the texts in each language, or {} if there are no texts."""

        def compute_fractions() -> dict[str, float]:
            return compute_language_fractions(self.ingest_result.corpus)

        if use_cache:
            return parse_with_cache(
                self.get_cache_key(INGEST).encode(),
                inspect.getfile(compute_language_fractions),
                compute_fractions,
            )
        has_texts = self.config.dataset.train or self.ingest_function is not ingest_dataset
        return compute_fractions() if has_texts else {}

    @property
    def ingest_result(self) -> IngestResult:
        return self.get_output(INGEST)

    def get_spec(self, stage: Stage[Any]) -> Any:
        return getattr(self.specs, stage.name)

    def get_output[Output](self, stage: Stage[Output]) -> Output:
        """Return the output of `stage`, running it and its upstream stages if necessary."""
        if stage not in self.outputs:
            inputs = [self.get_output(upstream) for upstream in stage.inputs]
            function: Any = self.ingest_function if stage is INGEST else stage.function
            self.outputs[stage] = function(self.get_spec(stage), self.runtime, *inputs)
            if stage is DIVIDE:
                self.outputs[stage].notes += self.notes
        return self.outputs[stage]

    def get_cache_key(self, stage: Stage[Any]) -> str:
        """Return a hash of the dependencies of `stage`."""
        return derive_key(self.get_dependencies(stage))

    def get_dependencies(self, stage: Stage[Any]) -> Tree:
        """Return hashes of everything that determines the output of `stage`: its settings, code,
        files and upstream stages. This reads files, but runs no stage."""
        if stage not in self._dependencies:
            self._dependencies[stage] = self._compute_dependencies(stage)
        return self._dependencies[stage]

    def _compute_dependencies(self, stage: Stage[Any]) -> Tree:
        spec, loader = self.get_spec(stage), self.runtime.resource_loader
        file_hashes, readers = _hash_data_files(spec)
        steps = [*find_instances(spec, Step), *readers]
        for step in steps:
            for _, resource_type, name in step.list_resources():
                file_hashes[name] = loader.locate_resource(resource_type, name).content_hash
            loader.record_option_files(step)
        settings_hash = compute_digest(to_json_bytes(spec), loader.collect_credits(steps))
        code_hashes: dict[str, str | None] = {
            stage.name: compute_module_fingerprint(stage.function.__module__).full_hash
        }
        for step in steps:
            fingerprint = step.component.code_fingerprint
            code_hashes[f"{step.kind} {step.name}"] = fingerprint.full_hash if fingerprint else None
        return {
            "settings": settings_hash,
            "code": code_hashes,
            "files": file_hashes,
            "inputs": {upstream.name: self.get_cache_key(upstream) for upstream in stage.inputs},
        }


def _hash_data_files(spec: Any) -> tuple[dict[str, str], list[Step]]:
    """Return the content hash of each file of the data sets in `spec`, and the files' readers."""
    hashes: dict[str, str] = {}
    readers = []
    for dataset in find_instances(spec, DataSet):
        hashes |= {str(path): hash_path_content(path) for path in dataset.list_label_files()}
        for data_file in chain.from_iterable(dataset.list_files_by_split().values()):
            paths = dataset.resolve_source_paths(data_file)
            content_hashes = map(hash_path_content, paths)
            hashes[data_file.file] = compute_digest(hashes.get(data_file.file), *content_hashes)
            readers.append(select_reader(paths[0], dataset.reader | data_file.reader))
    return hashes, readers
