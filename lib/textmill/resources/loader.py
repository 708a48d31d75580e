"""Loading resources by name from files, the store or a saved model. Each is parsed only once."""

import threading
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, cast

from textmill.components.file_dependencies import record_referenced_files
from textmill.components.fingerprint import compute_digest, get_module_hash, make_store_key
from textmill.components.registry import Resource, Step, find_instances
from textmill.core.archive import State
from textmill.core.errors import TextmillError
from textmill.core.files import PACKAGE, hash_path_content
from textmill.resources.catalogue import CatalogueEntry, load_resource_catalogue, locate_resource
from textmill.runtime.store import Store

_LOAD_LOCK = threading.RLock()


@dataclass(frozen=True)
class ResourceLocation:
    """The resolved files of a resource."""

    paths: tuple[Path, ...]
    file_format: str | None
    content_hash: str  # of the bytes, and of the file names and format, which affect parsing
    entry: CatalogueEntry = field(compare=False)


@dataclass
class ResourceLoader:
    """Locates, parses and caches resources. `embedded_states` take precedence over files."""

    store: Store = field(default_factory=Store)
    locations: dict[str, ResourceLocation] = field(default_factory=dict)
    embedded_states: dict[str, State] = field(default_factory=dict)
    _loaded_resources: dict[str, Resource] = field(default_factory=dict)

    def __reduce__(self) -> tuple[Any, ...]:
        # Workers receive the resolved locations, and load the resources that they use.
        return ResourceLoader, (self.store, self.locations, self.embedded_states)

    def locate_resource(self, resource_type: type[Resource], name: str) -> ResourceLocation:
        """Return the location of the resource `name`, downloading its files if necessary."""
        if name not in self.locations:
            paths = resource_type.fetch_files(name)
            if paths is None:
                entry, paths = locate_resource(name)
            else:
                entry = CatalogueEntry(files=[], format=name, terms="see its model card")
            file_hashes = [(path.name, hash_path_content(path)) for path in paths]
            content_hash = compute_digest(entry.format, file_hashes)
            self.locations[name] = ResourceLocation(tuple(paths), entry.format, content_hash, entry)
        return self.locations[name]

    def load[T: Resource](self, resource_type: type[T], name: str) -> T:
        """Return the resource `name`, from its embedded state if there is one."""
        key = _make_resource_key(resource_type, name)
        if key not in self._loaded_resources:
            with _LOAD_LOCK:
                if key in self.embedded_states:
                    self._loaded_resources.setdefault(key, resource_type(self.embedded_states[key]))
                else:
                    location = self.locate_resource(resource_type, name)
                    cls: Any = resource_type  # mypy does not recognise classes as hashable
                    self._loaded_resources[key] = _parse_resource(cls, location, self.store)
        return cast(T, self._loaded_resources[key])

    def resolve_arguments(self, step: Step) -> dict[str, Any]:
        """Return the typed options of `step`, with resource names replaced by loaded resources."""
        arguments = step.component.convert_options(step.options)
        for option, resource_type in step.component.resource_options.items():
            value = arguments[option]
            if isinstance(value, list):
                arguments[option] = [self.load(resource_type, name) for name in value]
            elif value is not None:
                arguments[option] = self.load(resource_type, value)
        return arguments

    def bind_step(self, step: Step) -> Any:
        """Return the component of `step` with its options bound as keyword arguments."""
        return partial(step.component.target, **self.resolve_arguments(step))

    def fingerprint(self, step: Step) -> str | None:
        """Return a hash of the step's code, options and resource contents, but not their paths.

        The result is None if the component's code cannot be identified.
        """
        component = step.component
        resource_hashes = [
            (option, self.locate_resource(resource_type, name).content_hash)
            for option, resource_type, name in step.list_resources()
        ]
        value_options = {
            option: value
            for option, value in step.options.items()
            if option not in component.resource_options
        }
        self.record_option_files(step)
        return make_store_key(
            step.kind, step.name, component.fingerprint, value_options, resource_hashes
        )

    @staticmethod
    def record_option_files(step: Step) -> None:
        """Record the files named in a user component's options, which it may open directly."""
        if step.component.is_built_in:
            return
        for option, value in step.options.items():
            if option not in step.component.resource_options:
                record_referenced_files(find_instances(value, str))

    def collect_embedded_states(self, steps: list[Step]) -> dict[str, State]:
        """Return the states that a saved model embeds for the resources of `steps`."""
        states: dict[str, State] = {}
        for step in steps:
            for _, resource_type, name in step.list_resources():
                state = self.load(resource_type, name).get_embedded_state(step.options)
                states.setdefault(_make_resource_key(resource_type, name), {}).update(state)
        return states

    def collect_credits(self, steps: list[Step]) -> dict[str, dict[str, str]]:
        """Return the authors, terms and web page of each resource of `steps`, by display name."""
        entries = {
            name: self.locate_resource(resource_type, name).entry
            for step in steps
            for _, resource_type, name in step.list_resources()
        }
        return {
            Path(name).name if Path(name).exists() else name: {
                "makers": entry.authors,
                "terms": entry.terms,
                "page": entry.page,
            }
            for name, entry in sorted(entries.items())
        }


def is_resource_available(resource_type: type[Resource], name: str) -> bool:
    """Return whether the resource can be located. Catalogue entries are not downloaded."""
    if entry := load_resource_catalogue().get(name):
        return all(map(entry.find_local_file, entry.files))
    try:
        ResourceLoader().locate_resource(resource_type, name)
    except TextmillError:
        return False
    return True


def _make_resource_key(resource_type: type[Resource], name: str) -> str:
    """Return the key of a resource's state in a saved model, such as `Lexicon:vader`."""
    return f"{resource_type.__name__}:{name}"


@lru_cache(maxsize=64)
def _parse_resource(
    resource_type: type[Resource], location: ResourceLocation, store: Store
) -> Resource:
    is_built_in = resource_type.__module__.startswith(f"{PACKAGE}.")
    code_hash = get_module_hash(resource_type.__module__) if is_built_in else None
    key = make_store_key("resource", resource_type.__name__, code_hash, location.content_hash)

    def parse_files() -> State:
        return resource_type.from_files(list(location.paths), location.file_format).state

    return resource_type(store.get_or_compute(key, parse_files))
