"""Tasks and templates as TOML data, and the prompts that they render."""
