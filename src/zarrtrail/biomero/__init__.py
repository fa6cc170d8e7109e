"""All of BIOMERO: its wire models, and how a shallow store is stated in its contracts."""
