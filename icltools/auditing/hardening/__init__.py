"""`icl harden`: the search for the stack that helps most, and its test on rows that the search never saw."""
