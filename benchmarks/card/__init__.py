"""`make proof`: what has to be seen on a real GPU, as a table for the docs."""
