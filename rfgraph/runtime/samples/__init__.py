"""From the files and arrays that a user has to the inputs of a model."""
