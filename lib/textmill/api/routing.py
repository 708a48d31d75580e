"""scikit-learn's metadata routing, without importing scikit-learn until it is used."""

from typing import Any, Self

_METADATA_BY_METHOD = {"fit": ("groups", "sample_weight"), "score": ("sample_weight",)}


class MetadataRoutingMixin:
    """Requests `groups` and `sample_weight` from meta-estimators, unless told otherwise."""

    _metadata_request: Any  # `sklearn.clone` copies the attribute of this name

    def get_metadata_routing(self) -> Any:
        """Return the `MetadataRequest` that says which metadata each method takes."""
        from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object

        if hasattr(self, "_metadata_request"):
            return get_routing_for_object(self._metadata_request)
        request = MetadataRequest(owner=type(self).__name__)
        for method, names in _METADATA_BY_METHOD.items():
            for name in names:
                getattr(request, method).add_request(param=name, alias=True)
        return request

    def set_fit_request(self, **aliases: bool | str | None) -> Self:
        """Set whether, or under which alias, `fit` takes `groups` and `sample_weight`."""
        return self._set_request("fit", aliases)

    def set_score_request(self, **aliases: bool | str | None) -> Self:
        """Set whether, or under which alias, `score` takes `sample_weight`."""
        return self._set_request("score", aliases)

    def _set_request(self, method: str, aliases: dict[str, bool | str | None]) -> Self:
        if unknown_names := aliases.keys() - _METADATA_BY_METHOD[method]:
            raise TypeError(
                f"set_{method}_request got {sorted(unknown_names)}, and accepts only "
                f"{list(_METADATA_BY_METHOD[method])}."
            )
        request = self.get_metadata_routing()
        for name, alias in aliases.items():
            getattr(request, method).add_request(param=name, alias=alias)
        self._metadata_request = request
        return self
