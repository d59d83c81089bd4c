"""From records to outcomes, and from those to figures. `report/` draws them."""
