"""What chooses the robots' actions: the interface, scripted and trivial actors, and a match of them."""
