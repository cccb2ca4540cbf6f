"""Memory: how much the habitat uses, its limit, and kills for lack of it."""
