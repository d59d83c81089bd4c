"""One threat a file. The audit, its page and `harden` find them here; see `auditing/threat.py`."""
