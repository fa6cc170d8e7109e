"""A store's form (full, linked or shallow): planning it, bringing it about, and undoing it."""
