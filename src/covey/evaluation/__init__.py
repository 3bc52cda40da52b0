"""Playing actors, and scoring them."""
