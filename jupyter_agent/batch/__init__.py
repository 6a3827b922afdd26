"""Running a notebook with nobody there, and making one page of what it gave."""
