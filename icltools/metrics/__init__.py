"""What `asr` computes: groups, figures, intervals and comparisons."""
