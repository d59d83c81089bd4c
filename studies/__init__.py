"""The studies. Each is a function that adds rules to a flat Makefile, which `make` then runs."""
