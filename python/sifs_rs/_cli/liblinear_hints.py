"""Translations of LIBLINEAR's command line, which are appended to a usage error."""

SOLVER_FLAGS = {
    **dict.fromkeys(("0", "7"), "--loss logistic"),
    **dict.fromkeys(("1", "2"), "--loss squared_hinge"),
    "3": "--loss hinge",
    "4": "--multi-class joint",
    "5": "--loss squared_hinge --l1-ratio 1",
    "6": "--loss logistic --l1-ratio 1",
    **dict.fromkeys(("11", "12"), "--loss squared_epsilon_insensitive"),
    "13": "--loss epsilon_insensitive",
}
FLAGS = {
    "-c": "--C {}",
    "-v": "--cv {}",
    "-p": "--epsilon {}",
    "-e": "--tol, a duality gap",
    "-B": "--intercept, which is the default, or --no-intercept",
    "-b": "--probabilities",
    "-C": "the default: train searches for the penalties unless they are given",
}
ARGUMENT_ORDERS = {
    "train": "LIBLINEAR's `train DATA MODEL` is `sifs-rs train DATA -o MODEL`",
    "predict": "LIBLINEAR's `predict DATA MODEL FILE` is `sifs-rs predict MODEL DATA -o FILE`",
}


def list_hints(words: list[str]) -> list[str]:
    """Return a line for each of LIBLINEAR's flags in `words`, and one for its argument order."""
    hints = []
    for word, value in zip(words, [*words[1:], ""], strict=False):
        if word == "-s":
            hints.append(f"LIBLINEAR's -s {value} is {SOLVER_FLAGS.get(value, '--loss')}")
        elif word in FLAGS:
            hints.append(f"LIBLINEAR's {word} is {FLAGS[word].format(value)}")
        elif word.startswith("-w"):
            hints.append(f"LIBLINEAR's {word} is --class-weight={word[2:]}:{value}")
    has_output = any(word.startswith(("-o", "--output")) for word in words)
    if words and words[0] in ARGUMENT_ORDERS and not has_output:
        hints.append(ARGUMENT_ORDERS[words[0]])
    return hints
