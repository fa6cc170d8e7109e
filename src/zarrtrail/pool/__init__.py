"""The pool: pins that keep dropped arrays, who needs them, and removing those that nobody does."""
