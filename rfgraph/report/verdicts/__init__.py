"""Whether a model is seamless, and whether it is causal. docs/tiling.md says what each answer rests on."""
