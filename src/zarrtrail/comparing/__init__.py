"""What differs between two stores, or between two folders of results."""
