"""What nodes keep from one run to the next."""
