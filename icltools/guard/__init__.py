"""What ships: `load` opens the folder that `icl harden` wrote. See docs/hardening.md#the-guard."""

from icltools.guard.runtime import Guard, load

__all__ = ["Guard", "load"]
