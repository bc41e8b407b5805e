"""What people want the field for: regions, tiling, explanations, findings and checks."""
