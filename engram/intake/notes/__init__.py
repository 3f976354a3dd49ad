"""Reading notes for candidates, with no model."""
