"""The functions that `covey.sim` offers to users, on arrays with a row for each robot."""
