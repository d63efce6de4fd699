"""The command line and the seed loop that the soak programs share."""

import sys


def parse_seeds():
    """Return the range of seeds given by the arguments FIRST_SEED and COUNT."""
    first_seed, seed_count = map(int, sys.argv[1:])
    return range(first_seed, first_seed + seed_count)


def check_seeds(check_seed, seeds):
    """Print and return the seeds for which `check_seed` raises, and those that did not converge."""
    failed, unconverged = [], []
    for seed in seeds:
        try:
            if not check_seed(seed):
                unconverged.append(seed)
        except Exception as error:
            failed.append(seed)
            print(seed, repr(error)[:200], flush=True)
    summary = f"{len(failed)} failed; {len(unconverged)} unconverged {unconverged}"
    print(f"{len(seeds)} problems: {summary}")
    return failed, unconverged
