"""Validates what users pass, so that everything above can trust it."""
