"""The Jupyter server extension: the HTTP routes, and the supervisor of its kernels' runs."""
