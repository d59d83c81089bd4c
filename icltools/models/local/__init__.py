"""Hugging Face models in this process: loading, tokenising and the two engines."""
