"""Make grown trees smaller."""
