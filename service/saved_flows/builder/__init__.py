"""The AI flow builder: from a description in words to a checked change of a flow."""
