"""A store seen full and read-only, without copying the arrays that it has dropped."""
