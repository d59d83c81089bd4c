"""The search for a trigger in a model."""
