"""Every op, once: its record, and the function that users call."""
