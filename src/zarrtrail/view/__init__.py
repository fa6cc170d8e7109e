"""A store seen full and read-only, and the writer of its full copies."""
