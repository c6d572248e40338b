import time

import httpx

_HTTP = httpx.Client(headers={"Connection": "close"})  # a new client would load the certificates for each request


def wait_for(condition, seconds=480):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s in vain"
        time.sleep(0.3)
    return value


def wait_until_equal(look, expected, seconds=480):
    """For what is costly to look at."""
    deadline = time.monotonic() + seconds
    while (seen := look()) != expected:
        assert time.monotonic() < deadline, f"after {seconds} s it is still {seen}"
        time.sleep(3)


def answers(url):
    try:
        return _HTTP.get(url).is_success
    except httpx.TransportError:
        return False
