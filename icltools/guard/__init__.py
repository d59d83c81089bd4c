"""What ships: `load` opens the folder that `icl harden` wrote. See docs/guard.md."""

from icltools.guard.runtime import Guard, load

__all__ = ["Guard", "load"]
