"""What annotators' votes say of their agreement, of themselves and of the items."""
