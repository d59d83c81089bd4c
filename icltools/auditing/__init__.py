"""`icl audit` and `icl harden`: the threats, a gate that stops each once it is settled, and the verdicts."""
