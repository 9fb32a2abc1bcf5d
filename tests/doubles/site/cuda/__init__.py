"""A strict double of the cuda-bindings package."""
