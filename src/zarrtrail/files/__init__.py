"""Files, wherever they lie: volumes, durable writes, the journal, claims and threads."""
