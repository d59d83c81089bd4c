"""`icl audit`: a plan of threats, a gate that stops each once it is settled, and the verdicts."""
