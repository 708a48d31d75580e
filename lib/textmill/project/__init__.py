"""DVC integration: stage implementations, project scaffolding and packaging."""
