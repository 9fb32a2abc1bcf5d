"""The `routetune` command. Each of its parts is a thin front for the workflow or the package."""
