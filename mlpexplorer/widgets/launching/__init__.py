"""What the pages that spend true calls share."""
