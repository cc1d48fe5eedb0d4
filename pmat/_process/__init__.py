"""What pmat takes from the process that it lives in: variables, threads and forks."""
