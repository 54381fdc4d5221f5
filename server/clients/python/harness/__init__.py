"""What the tests share: servers to start, clients that check each reply, and shorthand."""
