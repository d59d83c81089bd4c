"""Predictors: from examples to class probabilities."""
