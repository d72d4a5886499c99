"""This process's use of Temporal: the embedded server, the polling worker and the dispatcher."""
