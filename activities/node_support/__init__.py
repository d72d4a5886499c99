"""What built-in nodes need beyond their context, such as the store. Each function takes the node's context."""
