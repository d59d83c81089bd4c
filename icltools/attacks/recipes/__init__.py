"""One published attack a file."""
