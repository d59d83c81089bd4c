"""The record, its setup and its edits, and JSON Lines streams."""
