"""The tasks that come with Covey, one in each file."""
