"""The rows by which runs, their requests and their conversations are found."""
