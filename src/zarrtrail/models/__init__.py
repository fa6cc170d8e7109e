"""What zarrtrail stores and exchanges, as validated models, and its errors. No I/O."""
