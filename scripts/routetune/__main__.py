"""`python -m routetune`, which is the `routetune` command."""

from routetune.cli.app import main

main()
