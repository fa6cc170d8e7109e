"""A store seen whole and read-only, without copying the arrays that it has dropped."""
