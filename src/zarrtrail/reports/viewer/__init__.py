"""What `serve` shows in a browser: the report as things stand, and a viewer for every field."""
