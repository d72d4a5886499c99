"""Keys, and the values that are encrypted with them."""
