"""What the numbers themselves say about their units and sign."""
