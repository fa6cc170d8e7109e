"""The config values that a job's code names. The code is only read, never run."""
