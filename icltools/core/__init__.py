"""What all else stands on: errors, files, JSON Lines, options, catalogs, the scheduler and the journal."""
