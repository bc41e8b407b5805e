"""All that runs a model."""
