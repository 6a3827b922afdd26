"""Running a notebook unattended, and making one page of its results."""
