"""Models made readable."""
