"""What a word or a label may become."""
