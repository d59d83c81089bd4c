"""Which edited texts an attack may use."""
