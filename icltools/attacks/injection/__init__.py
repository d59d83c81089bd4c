"""Injections as templates: their pieces, the search for one, and a model that writes more."""
