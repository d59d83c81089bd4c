"""The record, JSON Lines streams and table readers."""
