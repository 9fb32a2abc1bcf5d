"""The user's own trtexec binary."""
