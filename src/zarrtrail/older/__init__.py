"""What earlier releases stored, turned into today's models. No other code knows of those releases."""
