"""Planting, finding and removing a backdoor, and finding bad rows in a pool."""
