"""Really runs PyTorch modules. It is imported only when there is one to run."""
