"""What model calls use and cost, and the budgets that limit it."""
