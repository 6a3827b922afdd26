import time


def eventually(condition, what="The condition", seconds=90):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"{what} did not come about."
        time.sleep(0.02)
    return value
