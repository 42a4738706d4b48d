"""What perfSONAR's hosts and MaDDash's clients speak. Nothing else in `dashboard` imports it."""
