"""What a check is, and the kinds of stage that it hands to the runner."""
