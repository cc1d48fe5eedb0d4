"""Reading and adding through arrays of integers."""
