"""Which rule runs on which objective."""
