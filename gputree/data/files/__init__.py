"""Tables in files. DuckDB reads them; what a column means to a tree is decided here."""
