"""Where the work on rows runs."""
