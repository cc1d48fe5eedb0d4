"""Plain data: dtypes, layouts, programs, tasks and graphs. Nothing here launches a kernel."""
