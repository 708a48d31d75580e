"""The registry of components by kind and name. Keyword-only parameters are their options."""

import importlib
import inspect
import pkgutil
import sys
import typing
from annotationlib import Format
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cache, cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Self

import msgspec

from textmill.components.file_dependencies import track_source_files
from textmill.components.fingerprint import (
    CodeFingerprint,
    compute_file_fingerprint,
    compute_format_2_hash,
    compute_module_fingerprint,
)
from textmill.components.traits import TRAITS_BY_KIND, Traits
from textmill.core.archive import State
from textmill.core.errors import TextmillError, make_unknown_name_error
from textmill.core.files import PACKAGE
from textmill.core.settings import Tree, convert_settings

Needs = Sequence[str] | Callable[[Tree], Sequence[str]]

# The modules that register each kind. Those after the first load only if a name is not found.
MODULES_BY_KIND = {
    "reader": ["io.readers"],
    "tokenizer": ["preprocess"],
    "mutation": ["preprocess"],
    "annotator": ["preprocess"],
    "weighting": ["features"],
    "feature": ["features", "inference"],
    "scaler": ["scale"],
    "tracker": ["scale"],
    "task": ["tasks"],
    "measure": ["measures"],
    "learner": ["learners.linear", "learners", "learners.composite", "learners.neural.tuned"],
    "strategy": ["analysis"],
}


class Resource:
    """External data that a component takes as an option. Settings name it, and models embed it.

    Saved models store the names of subclasses, so those must not be renamed.
    """

    state: State

    def __init__(self, state: State) -> None:
        self.state = state

    @classmethod
    def fetch_files(cls, name: str) -> list[Path] | None:
        """Return the files of the resource `name`, or None to look it up in the catalogue."""
        return None

    @classmethod
    def from_files(cls, paths: list[Path], file_format: str | None) -> Self:
        """Return the parsed resource. `file_format` is the format given in the catalogue."""
        raise NotImplementedError

    def get_embedded_state(self, options: Tree) -> State:
        """Return the state that a model stores for a component with these `options`."""
        return self.state


def named(*names: str) -> Any:
    """Return the default of a resource option: one name or path, or several for a list option."""
    return names[0] if len(names) == 1 else names


class Step(msgspec.Struct, frozen=True):
    """A component's name and complete options, in a serialisable and hashable form."""

    kind: str
    name: str
    options: Tree = {}

    @property
    def component(self) -> Component:
        return find_component(self.kind, self.name)

    @property
    def needs(self) -> Sequence[str]:
        """The annotations that the component requires with these options."""
        needs = self.component.needs
        return needs(self.options) if callable(needs) else needs

    def get_traits[T: Traits](self, traits_type: type[T]) -> T:
        """Return the component's traits, which must be an instance of `traits_type`."""
        return self.component.get_traits(traits_type)

    def list_resources(self) -> list[tuple[str, type[Resource], str]]:
        """Return the option name, class and name of each resource that this step uses."""
        resources = []
        for option, resource_type in self.component.resource_options.items():
            value = self.options.get(option) or []
            names = [value] if isinstance(value, str) else value
            resources += [(option, resource_type, name) for name in names]
        return resources


@dataclass
class Component:
    """A registered function or class, `target`, with its registration metadata."""

    kind: str
    name: str
    target: Callable[..., Any]
    needs: Needs = ()
    version: int = 1  # increased when the same input would produce a different output
    declared_traits: Traits = Traits()
    import_fingerprint: CodeFingerprint | None = None  # of a user's code, taken at registration

    def __reduce__(self) -> tuple[Any, ...]:
        # `_options_type` cannot be pickled. `parameters` must be, because a function that is
        # pickled by value lacks the global names that only its annotations use.
        values = tuple(getattr(self, field.name) for field in fields(self))
        return Component, values, None if self.is_built_in else {"parameters": self.parameters}

    def get_traits[T: Traits](self, traits_type: type[T]) -> T:
        """Return the declared traits, which must be an instance of `traits_type`."""
        assert isinstance(self.declared_traits, traits_type)
        return self.declared_traits

    @property
    def is_built_in(self) -> bool:
        return self.target.__module__.startswith(f"{PACKAGE}.")

    @property
    def summary(self) -> str:
        """The first paragraph of the docstring, on one line."""
        return " ".join((inspect.getdoc(self.target) or "").partition("\n\n")[0].split())

    @property
    def code_fingerprint(self) -> CodeFingerprint | None:
        """The fingerprint of the defining module, or None if it has no source file."""
        if self.is_built_in:
            return compute_module_fingerprint(self.target.__module__)
        return self.import_fingerprint

    @property
    def is_dynamically_defined(self) -> bool:
        """Whether it is defined in `__main__` or a function, so its source does not identify it."""
        return self.target.__module__ == "__main__" or "<locals>" in self.target.__qualname__

    @property
    def fingerprint(self) -> str | None:
        """The hash of the running code. None if that is unknown, and outputs are not stored."""
        fingerprint = self.code_fingerprint
        if fingerprint and fingerprint.is_unmodified and not self.is_dynamically_defined:
            return fingerprint.full_hash
        return None

    @property
    def identity(self) -> str:
        """The version or code hash that a saved model stores, and verifies when it is loaded."""
        if self.is_built_in:
            return f"version {self.version}"
        fingerprint = self.import_fingerprint
        return fingerprint.user_code_hash if fingerprint else "no source file"

    def has_identity(self, identity: str) -> bool:
        """Return whether a saved model that stores `identity` was trained with this code."""
        if identity == self.identity:
            return True
        fingerprint = self.import_fingerprint
        return fingerprint is not None and identity == compute_format_2_hash(fingerprint)

    @cached_property
    def parameters(self) -> dict[str, tuple[Any, Any]]:
        """The annotation and default of each option.

        Other annotations are not evaluated, so they may use names imported only for type checking.
        """
        signature = inspect.signature(self.target, annotation_format=Format.FORWARDREF)
        return {
            name: (
                self._resolve_annotation(parameter),
                msgspec.NODEFAULT if parameter.default is parameter.empty else parameter.default,
            )
            for name, parameter in signature.parameters.items()
            if parameter.kind is parameter.KEYWORD_ONLY
        }

    def _resolve_annotation(self, option: inspect.Parameter) -> Any:
        if option.annotation is option.empty:
            return Any
        module = sys.modules.get(self.target.__module__)
        namespace = getattr(self.target, "__globals__", vars(module) if module else {})
        holder = SimpleNamespace(__annotations__={option.name: option.annotation})
        try:
            return typing.get_type_hints(holder, namespace, include_extras=True)[option.name]
        except NameError as error:
            raise TextmillError(
                f"The {self.kind} '{self.name}': the type of its option '{option.name}' is needed "
                f"to check settings, but {error}. Import it outside `if TYPE_CHECKING`."
            ) from None

    @cached_property
    def resource_options(self) -> dict[str, type[Resource]]:
        """The resource class of each option that takes one or more resources."""
        return {
            name: member_type
            for name, (annotation, _) in self.parameters.items()
            for member_type in (annotation, *typing.get_args(annotation))
            if isinstance(member_type, type) and issubclass(member_type, Resource)
        }

    @cached_property
    def _options_type(self) -> type[Any]:
        """A struct type that validates the options. Resource options are typed as their names."""
        struct_fields = []
        for name, (annotation, default) in self.parameters.items():
            if name not in self.resource_options:
                field_type = annotation
            elif default is None:
                field_type = str | None
            else:
                field_type = list[str] if typing.get_origin(annotation) else str
            struct_fields.append((name, field_type, default))
        return msgspec.defstruct(self.name, struct_fields, kw_only=True, forbid_unknown_fields=True)

    def format_description(self) -> list[str]:
        """Return lines with the summary, the options and their defaults, and the default needs."""
        defaults = {name: default for name, (_, default) in self.parameters.items()}
        options = [_format_option(name, default) for name, default in defaults.items()]
        needs = self.needs(defaults) if callable(self.needs) else self.needs
        lines = [self.summary]
        if options:
            lines.append(f"options: {', '.join(options)}")
        if needs:
            lines.append(f"needs: {', '.join(needs)}")
        return lines

    def convert_options(self, options: Tree) -> Tree:
        """Return stored JSON `options` converted to the types that the component declares."""
        return msgspec.structs.asdict(convert_settings(options, self._options_type, self.name))

    def build_step(self, options: Mapping[str, Any], location: str, language: str = "en") -> Step:
        """Return a step with `options` validated and the defaults added.

        `location` is the settings key for error messages. `language` is the default of the option
        with that name, and replaces `{language}` in resource names.
        """
        inherited = {"language": language} if "language" in self.parameters else {}
        validated = convert_settings(inherited | dict(options), self._options_type, location)
        json_options = msgspec.json.decode(msgspec.json.encode(validated))
        for name in self.resource_options:
            if isinstance(json_options[name], str):
                json_options[name] = json_options[name].replace("{language}", language)
        return Step(self.kind, self.name, json_options)


def _format_option(name: str, default: Any) -> str:
    if default is msgspec.NODEFAULT:
        return f"{name} (required)"
    return f"{name}={msgspec.json.encode(default).decode()}"


COMPONENTS: dict[tuple[str, str], Component] = {}


def register[Target: Callable[..., Any]](
    kind: str, name: str | None = None, *, needs: Needs = (), version: int = 1, **traits: Any
) -> Callable[[Target], Target]:
    """Return a decorator that registers a function or class as a component of `kind`.

    `name` defaults to the target's `__name__`. `needs` lists the annotations that it requires, or
    computes them from its options. `traits` are those of `kind` in `textmill.components.traits`.
    """
    if kind not in MODULES_BY_KIND:
        raise make_unknown_name_error("kind of component", kind, MODULES_BY_KIND)

    def register_target(target: Target) -> Target:
        component_name = name or target.__name__
        traits_type = TRAITS_BY_KIND.get(kind, Traits)
        declared_traits = convert_settings(traits, traits_type, f"The {kind} '{component_name}'")
        component = Component(kind, component_name, target, needs, version, declared_traits)
        if not component.is_built_in:
            _import_package(MODULES_BY_KIND[kind][0])  # to detect a clash with a built-in name
            _track_user_component(component)
        existing = COMPONENTS.get((kind, component_name))
        if existing and existing.target.__module__ != target.__module__:
            raise TextmillError(
                f"{target.__module__} and {existing.target.__module__} both define the {kind} "
                f"'{component_name}'. Rename yours."
            )
        COMPONENTS[kind, component_name] = component
        return target

    return register_target


def _track_user_component(component: Component) -> None:
    """Fingerprint the component's source file, if any, and track the files that its code opens."""
    module_name = component.target.__module__
    file = getattr(sys.modules.get(module_name), "__file__", None)
    if file and Path(file).is_file():
        component.import_fingerprint = compute_file_fingerprint(Path(file).absolute())
        if module_name != "__main__":
            track_source_files(component.import_fingerprint.user_files)


@cache
def _import_package(package_name: str) -> None:
    """Import a textmill module or package, and its direct submodules."""
    package = importlib.import_module(f"{PACKAGE}.{package_name}")
    for module in pkgutil.iter_modules(getattr(package, "__path__", []), f"{package.__name__}."):
        importlib.import_module(module.name)


@cache
def _load_entry_points() -> None:
    from importlib.metadata import entry_points

    for entry_point in entry_points(group=f"{PACKAGE}.components"):
        entry_point.load()


def load_components(kind: str) -> dict[str, Component]:
    """Return all components of `kind` by name, importing built-in ones and entry points."""
    for package_name in MODULES_BY_KIND[kind]:
        _import_package(package_name)
    _load_entry_points()
    return {
        name: component
        for (component_kind, name), component in sorted(COMPONENTS.items())
        if component_kind == kind
    }


def find_component(kind: str, name: str, location: str = "") -> Component:
    """Return a component, importing as few modules as possible. `location` prefixes the error."""
    if (kind, name) not in COMPONENTS:
        _import_package(MODULES_BY_KIND[kind][0])
    if (kind, name) not in COMPONENTS and name not in (available := load_components(kind)):
        raise make_unknown_name_error(kind, name, available, location)
    return COMPONENTS[kind, name]


def configure_step(
    kind: str, value: str | Mapping[str, Any], location: str, language: str = "en"
) -> Step:
    """Return the step for `value`: a component's name, or a mapping of `type` and options."""
    options = {"type": value} if isinstance(value, str) else dict(value)
    if "type" not in options:
        raise TextmillError(f"{location}: say which {kind} with the key 'type'.")
    component = find_component(kind, str(options.pop("type")), location)
    return component.build_step(options, location, language)


def find_instances[T](tree: Any, cls: type[T]) -> Iterator[T]:
    """Yield every instance of `cls` in nested structs, dicts, lists and tuples."""
    if isinstance(tree, cls):
        yield tree
    elif isinstance(tree, msgspec.Struct):
        yield from find_instances(msgspec.structs.astuple(tree), cls)
    elif isinstance(tree, dict | list | tuple):
        children = tree.values() if isinstance(tree, dict) else tree
        for child in children:
            yield from find_instances(child, cls)
