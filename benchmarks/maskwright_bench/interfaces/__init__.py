"""What each way in costs by itself, and how that grows with its input."""
