"""The rows of an analysis, and the questions asked of it: regions, tiling, explanations, findings and checks."""
