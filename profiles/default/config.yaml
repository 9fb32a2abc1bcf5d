# This profile overrides the one given with --profile, so it holds nothing that a cluster sets.
scheduler: greedy
rerun-incomplete: true
# A study that fails stops its own jobs, and leaves the others alone.
keep-going: true
# routetune holds a lock of its own, which ends with the process and never needs --unlock.
nolock: true
