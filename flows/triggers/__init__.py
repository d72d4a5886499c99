"""What a flow's trigger nodes ask for."""
