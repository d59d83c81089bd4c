"""Doing a command's work on records: jobs, attacks, resuming and the cluster."""
