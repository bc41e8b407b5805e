"""The measured field: how sensitive a trained model's units are to each position, on samples."""
