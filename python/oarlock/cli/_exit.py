"""The exit statuses of every command."""

SUCCESS = SOLVED = 0
NOT_SOLVED = CHECK_FAILED = 1
BAD_INPUT = 2  # argparse uses it too
INTERRUPTED = 130
BROKEN_PIPE = 141
