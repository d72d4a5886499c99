"""Everything that nodes and agents call as a tool, and the one way in which they call it."""
