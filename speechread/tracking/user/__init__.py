"""The tracker that reads a user's landmarks."""
