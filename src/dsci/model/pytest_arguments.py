"""The arguments that a user gives to pytest, read once and as pytest itself reads them."""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# The options of pytest and of its usual plugins. Another is passed on, and its value is guessed.
TAKE_A_VALUE = _names("""
    -c -k -m -n -o -p -r -W --assert --basetemp --cache-show --capture --code-highlight --color --confcutdir
    --cov --cov-config --cov-context --cov-fail-under --cov-report --cuda_ver --debug --deselect --dist
    --doctest-glob --doctest-report --durations --durations-min --ignore --ignore-glob --import-mode
    --junitprefix --junitxml --lfnf --log-auto-indent --log-cli-date-format --log-cli-format --log-cli-level
    --log-date-format --log-disable --log-file --log-file-date-format --log-file-format --log-file-level
    --log-file-mode --log-format --log-level --max-worker-restart --maxfail --maxprocesses --maxschedchunk
    --pastebin --pdbcls --px --ramp --randomly-seed --rootdir --rsyncdir --rsyncignore --session-timeout
    --show-capture --tb --testrunuid --timeout --timeout-method --torch_ver --tx --verbosity
""")
SWITCHES = _names("""
    -d -f -h -l -q -s -v -V -x --cache-clear --co --collect-in-virtualenv --continue-on-collection-errors
    --cov-append --cov-branch
    --disable-warnings --doctest-continue-on-failure --doctest-ignore-import-errors --doctest-modules --ff
    --fixtures --fixtures-per-test --forked --full-trace --instafail --keep-duplicates --lf
    --loadscope-reorder --markers --nf --no-fold-skipped --no-header --no-loadscope-reorder --no-showlocals
    --no-summary --noconftest --pdb --pyargs --randomly-dont-reorganize --randomly-dont-reset-seed --runxfail
    --setup-only --setup-plan --setup-show --strict --strict-config --strict-markers --sw --sw-skip
    --timeout-disable-debugger-detection --trace --trace-config --xfail-tb
""")
SYNONYMS = {
    "--collect-only": "--co",
    "--collectonly": "--co",
    "--config-file": "-c",
    "--disable-pytest-warnings": "--disable-warnings",
    "--exitfirst": "-x",
    "--failed-first": "--ff",
    "--fulltrace": "--full-trace",
    "--funcargs": "--fixtures",
    "--help": "-h",
    "--junit-prefix": "--junitprefix",
    "--junit-xml": "--junitxml",
    "--keepduplicates": "--keep-duplicates",
    "--last-failed": "--lf",
    "--last-failed-no-failures": "--lfnf",
    "--looponfail": "-f",
    "--new-first": "--nf",
    "--numprocesses": "-n",
    "--override-ini": "-o",
    "--pythonwarnings": "-W",
    "--quiet": "-q",
    "--setuponly": "--setup-only",
    "--setupplan": "--setup-plan",
    "--setupshow": "--setup-show",
    "--showlocals": "-l",
    "--stepwise": "--sw",
    "--stepwise-skip": "--sw-skip",
    "--timeout_method": "--timeout-method",
    "--traceconfig": "--trace-config",
    "--verbose": "-v",
    "--version": "-V",
}

# The names of the arguments that are no options: a test, file or folder, and `@FILE` with more arguments.
TEST, FROM_FILE = "", "@"
_CHOOSE_TESTS = {TEST, FROM_FILE, "-k", "-m", "--deselect", "--ignore", "--ignore-glob"}
_LIST = _names("--co --fixtures --fixtures-per-test --markers --setup-plan --cache-show -h -V")
_ABOUT_OUTPUT = _names("-v -r -l --durations --tb --setup-show --setup-only --log-cli-level --full-trace")
_CONDITIONS = _names("""
    -m -c -o -p -W --assert --doctest-modules --forked --import-mode --noconftest --runxfail --timeout
    --randomly-seed --randomly-dont-reorganize --randomly-dont-reset-seed --strict-markers
""")
_LOOKS_LIKE_TESTS = re.compile(r"\.py$|::|^(\./)?(tests|unit)(/|$)")
# To argparse, a negative number is a value, and so is a word with a space.
_LOOKS_LIKE_AN_OPTION = re.compile(r"--[\w-]+=.*|-(?![\d.]+$)[^ ]+|-[kmoW].*", re.DOTALL)


@dataclass(frozen=True)
class Argument:
    """An option with its value, or a test."""

    # An option has one name here, however it was spelt.
    name: str
    value: str | None
    # What pytest is given for it.
    words: tuple[str, ...]

    @property
    def is_known(self) -> bool:
        return self.name in TAKE_A_VALUE or self.name in SWITCHES or self.name in (TEST, FROM_FILE)


@dataclass(frozen=True)
class PytestArguments:
    # In the order typed. `-xsv` is three.
    arguments: tuple[Argument, ...] = ()

    @classmethod
    def parse(cls, words: Sequence[str]) -> "PytestArguments":
        return cls(tuple(_read(deque(words))))

    @property
    def words(self) -> list[str]:
        return [word for argument in self.arguments for word in argument.words]

    def has(self, *names: str) -> bool:
        return any(argument.name in names for argument in self.arguments)

    def values(self, name: str) -> list[str]:
        return [item.value for item in self.arguments if item.name == name and item.value is not None]

    def last(self, name: str) -> str | None:
        """Of an option such as -k, the only value that counts."""
        return next(reversed(self.values(name)), None)

    def only(self, *names: str) -> "PytestArguments":
        return PytestArguments(tuple(argument for argument in self.arguments if argument.name in names))

    def without(self, *names: str) -> "PytestArguments":
        return PytestArguments(tuple(argument for argument in self.arguments if argument.name not in names))

    def switches_off(self, plugin: str) -> bool:
        return any(value in (f"no:{plugin}", f"no:pytest_{plugin}") for value in self.values("-p"))

    @property
    def tests(self) -> list[str]:
        return self.values(TEST)

    @property
    def chooses_tests(self) -> bool:
        return self.has(*_CHOOSE_TESTS)

    @property
    def conditions(self) -> "PytestArguments":
        """The arguments that may decide whether a given test runs, and how it ends."""
        given = self.for_pytest_itself.arguments
        return PytestArguments(tuple(item for item in given if item.name in _CONDITIONS or not item.is_known))

    @property
    def awaits_a_value(self) -> bool:
        """pytest may take the next word for the value of the last option, as after a bare `--cov`."""
        return any(last.value is None and last.name not in SWITCHES for last in self.arguments[-1:])

    @property
    def for_coverage(self) -> "PytestArguments":
        """The options of pytest-cov. deepspeed-ci serves them itself, across all phases and ranks."""
        return PytestArguments(tuple(item for item in self.arguments if re.match("--cov(-|$)", item.name)))

    @property
    def measures_coverage(self) -> bool:
        return self.has("--cov")

    @property
    def for_pytest_itself(self) -> "PytestArguments":
        """Less those that concern all phases together, and so are deepspeed-ci's to serve."""
        return self.without("--lf", "--junitxml", *(item.name for item in self.for_coverage.arguments))

    @property
    def debugs(self) -> bool:
        """pytest's debugger needs the terminal."""
        return self.has("--pdb", "--trace")

    @property
    def only_lists(self) -> bool:
        return self.has(*_LIST)

    @property
    def needs_one_process(self) -> bool:
        """Neither a worker nor a fork could show its prompt, or what a test prints."""
        return self.debugs or self._is_uncaptured or self.only_lists

    @property
    def shows_output(self) -> bool:
        return self._is_uncaptured or self.only_lists or self.has(*_ABOUT_OUTPUT)

    @property
    def chooses_workers(self) -> bool:
        return self.has("-n")

    @property
    def repeats_failures(self) -> bool:
        return self.has("--lf")

    @property
    def most_failures(self) -> int:
        """0 for no limit."""
        if self.has("--sw"):
            return 1
        limits = ["1" if item.name == "-x" else item.value for item in self.only("-x", "--maxfail").arguments]
        return int(limits[-1]) if limits and limits[-1] and limits[-1].isdecimal() else 0

    @property
    def _is_uncaptured(self) -> bool:
        methods = [item.value or "no" for item in self.only("-s", "--capture").arguments]
        return bool(methods) and methods[-1] in ("no", "tee-sys")


def _read(words: deque[str]) -> Iterator[Argument]:
    while words:
        word = words.popleft()
        if word == "--":
            yield from (Argument(TEST, test, (test,)) for test in words)
            return
        if word.startswith("--"):
            spelling, equals, value = word.partition("=")
            yield _option(SYNONYMS.get(spelling, spelling), word, value if equals else None, words)
        elif word.startswith("-") and word != "-":
            while word[:2] in SWITCHES and word[2:3].isalpha():
                yield Argument(word[:2], None, (word[:2],))
                word = f"-{word[2:]}"
            yield _option(word[:2], word, word[2:].removeprefix("=") if word[2:] else None, words)
        else:
            yield Argument(FROM_FILE if word.startswith("@") else TEST, word, (word,))


def _option(name: str, word: str, attached: str | None, rest: deque[str]) -> Argument:
    if attached is None and rest and _is_value_of(name, rest[0]):
        value = rest.popleft()
        return Argument(name, value, (word, value))
    return Argument(name, attached, (word,))


def looks_like_tests(word: str) -> bool:
    return bool(_LOOKS_LIKE_TESTS.search(word))


def _is_value_of(name: str, word: str) -> bool:
    if name in SWITCHES or _LOOKS_LIKE_AN_OPTION.fullmatch(word):
        return False
    return name in TAKE_A_VALUE or not looks_like_tests(word)
