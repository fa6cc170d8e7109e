"""A self-contained copy of a store, for a colleague or an archive."""
