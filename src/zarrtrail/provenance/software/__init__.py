"""What software did the work of a step: its programs, scripts, local modules and packages."""
