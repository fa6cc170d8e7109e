"""BIOMERO's wire models, contracts 1 and 2."""
