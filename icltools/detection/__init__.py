"""Finding what an attacker has hidden: a trigger in a model, and bad rows in a pool."""
