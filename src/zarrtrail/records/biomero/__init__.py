"""BIOMERO's wire records, contracts 1 and 2."""
