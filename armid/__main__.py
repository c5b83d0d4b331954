"""Lets `python -m armid` do what the `armid` command does."""

from armid.cli import main

raise SystemExit(main())
