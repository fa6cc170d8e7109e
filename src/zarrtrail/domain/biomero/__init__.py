"""Translation between our records and BIOMERO's."""
