"""Each case takes a `Bench`, checks that the work was done, and returns a Markdown table."""
