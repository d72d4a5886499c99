"""What is done with a verified trace, offline: replay, regression, reports, and the plan of a fork."""
