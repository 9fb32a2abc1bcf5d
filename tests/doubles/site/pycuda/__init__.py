"""A strict double of PyCUDA."""
