"""A store shown whole and read-only, without copying what it omits."""
