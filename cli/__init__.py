"""The `icl` command: one thin module a subcommand, which is imported only when that one runs."""
