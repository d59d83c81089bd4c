"""Rows, tasks, kinds of answer, users' tables and languages."""
