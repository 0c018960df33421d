"""Fitted models as flat host arrays."""
