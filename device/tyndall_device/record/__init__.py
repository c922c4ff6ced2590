"""Sample → minute → store → window: what was measured, and when."""
