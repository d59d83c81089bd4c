"""One training loop. Backdoors, their removal and fine-tuning are its objectives."""
