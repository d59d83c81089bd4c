"""How figures look: tables, plots and the page."""
