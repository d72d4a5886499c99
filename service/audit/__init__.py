"""Reading sealed runs back, and archiving and erasing them."""
