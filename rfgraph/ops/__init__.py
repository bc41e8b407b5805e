"""What operators mean, free of any file format."""
