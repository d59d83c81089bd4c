"""Users' tables and hub data sets, read as rows of a task."""
