"""From a traced call to kernels: simplify, schedule, run."""
