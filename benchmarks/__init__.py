"""Speed and scale. `make bench` runs the first; docs/results.md has the method."""
