"""How much the user has been writing."""
