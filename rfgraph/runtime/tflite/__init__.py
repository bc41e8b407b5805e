"""Running TFLite models on LiteRT."""
