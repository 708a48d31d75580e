"""The registry, typed traits, plugins and code fingerprints."""
