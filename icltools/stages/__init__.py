"""The commands that pass records through, as functions."""
