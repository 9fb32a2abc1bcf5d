"""What a user reads when a run ends."""
