"""What a node or a tool is declared with, and what it can see and do."""
