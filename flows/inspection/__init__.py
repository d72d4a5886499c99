"""What is derived from a flow without running it: drawings, forms, differences and trials."""
