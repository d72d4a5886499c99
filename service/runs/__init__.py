"""Starting runs, and deciding about them."""
