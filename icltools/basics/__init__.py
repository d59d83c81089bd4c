"""What everything else stands on: errors, files, hashes, and batching across records."""
