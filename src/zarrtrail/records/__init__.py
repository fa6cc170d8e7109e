"""What zarrtrail stores and exchanges, as validated models. No I/O."""
