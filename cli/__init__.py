"""The `icl` command: one thin module a subcommand. Each imports the library only when it runs."""
