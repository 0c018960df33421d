"""`python -m gputree` is the `gputree` command."""

from gputree.cli import main

main()
