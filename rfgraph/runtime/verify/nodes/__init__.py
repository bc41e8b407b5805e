"""The first stage: measures what every tensor depends on, one node at a time."""
