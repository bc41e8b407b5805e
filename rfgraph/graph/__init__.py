"""The model as a DAG of layers, and the steps that each layer comes down to."""
