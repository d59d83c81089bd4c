"""Speed and scale. `make bench` runs the first; docs/speed.md has the method."""
