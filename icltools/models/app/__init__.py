"""A user's own application: a function or a service that gets the query alone, and builds its own prompt."""
