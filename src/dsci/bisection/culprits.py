"""From two confirmed ends to the culprits: first which things, then which commit or release of each."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache

from dsci.bisection.candidate import WORKING_TREE, Candidate, is_commit, short
from dsci.bisection.finding import Culprit
from dsci.bisection.judge import Judge, Line, NoCulprit
from dsci.bisection.last_break import search_last_break
from dsci.bisection.search import Answer
from dsci.bisection.search_space import SearchSpace
from dsci.model.job import DEEPSPEED
from dsci.report.outline import counted

_FAILS_TOO = "The good end fails too when it is repeated, so it passed by chance. Name an older --good."
_MOST_ENTANGLED = 8


@dataclass(frozen=True)
class Boundary:
    culprit: Culprit
    # None if nothing before the culprit could be judged.
    last_good: Candidate | None
    first_bad: Candidate


@dataclass
class CulpritSearch:
    space: SearchSpace
    judge: Judge
    # Whether a change between two of DeepSpeed's commits can affect the test. None without a use map.
    can_affect: Callable[[str, str], bool] | None = None
    confidence: float = 1.0

    def boundaries(self, good: Candidate, bad: Candidate) -> list[Boundary]:
        needed, failing = self._needed(good, bad)
        found = []
        for name in needed:
            others = [other for other in needed if other != name]
            if not (boundary := self._first_bad(name, good, failing, others)):
                continue
            if boundary.last_good and (followers := self._guilty_followers(boundary)):
                return self.boundaries(boundary.last_good, followers)
            found.append(boundary)
            failing = boundary.first_bad
        # What could not be judged at all was only needed to install the others.
        if not (found := [boundary for boundary in found if boundary.last_good] or found):
            raise NoCulprit(_FAILS_TOO)
        return [replace(boundary, first_bad=failing) for boundary in found]

    def cures(self, bad: Candidate, name: str, value: str) -> bool:
        """Whether the bad end passes with this one thing put back."""
        if name in dict(bad.revisions):
            cured: Candidate | None = bad.with_revisions({name: value})
        else:
            # The pin must move what it holds back, whatever the stack's input says about that.
            cured = self.space.packages.changed(bad, {name: value}, Candidate(bad.revisions))
        self.judge.progress.say("Checking the cure.")
        labels = [f"the bad end with {name} {short(value)}", "the bad end"]
        line = Line(labels, [cured, bad].__getitem__, [1, 1], is_check=True)
        return self.judge.search(line).last_good == 0

    def _releases(self, name: str, good: Candidate, bad: Candidate) -> list[str]:
        start, end = self.space.value(good, name), self.space.value(bad, name)
        return self.space.packages.releases(name, start, end) if start and end else [start, end]

    def _likeliest_first(self, names: list[str], good: Candidate, bad: Candidate) -> list[str]:
        """Packages that the job itself asks for, and of those the one with most releases."""
        asked_for = self.space.packages.asked_for
        return sorted(names, key=lambda name: (name not in asked_for, -len(self._releases(name, good, bad))))

    def _search(self, line: Line) -> Answer:
        answer = self.judge.search(line)
        self.confidence *= answer.confidence
        return answer

    def _needed(self, good: Candidate, bad: Candidate) -> tuple[list[str], Candidate]:
        """The fewest moves that break the good end, and the candidate that has just those.

        The moves are made one after another, and the one that tips it is needed. With that one made, the
        search starts again among those before it.
        """
        needed, rest, failing = list[str](), self.space.moved(good, bad), bad
        if len(rest) == 1:
            return rest, bad
        if good.revisions == bad.revisions and len(rest) <= _MOST_ENTANGLED:
            # One package may have brought all the others along.
            for name in self._likeliest_first(rest, good, bad):
                if self.space.mixed(good, bad, [name]) == bad:
                    return [name], bad
        self.judge.progress.say(f"Finding which of the {len(rest)} things that moved break it.")
        while rest:
            line = self._line_of_moves(good, failing, needed, rest)
            answer = self._search(line)
            failing = line.candidate(answer.first_bad) or failing
            if not (answer.first_bad or needed):
                raise NoCulprit(_FAILS_TOO)
            start = max(answer.last_good, 0)
            needed, rest = [*needed, *rest[start : answer.first_bad]], rest[:start]
        return needed, failing

    def _line_of_moves(self, good: Candidate, bad: Candidate, needed: list[str], rest: list[str]) -> Line:
        @cache
        def candidate(index: int) -> Candidate | None:
            return bad if index == len(rest) else self.space.mixed(good, bad, [*needed, *rest[:index]])

        labels = [_moving([*needed, *rest[:index]]) for index in range(len(rest) + 1)]
        # A project is as likely as all packages together, and most failures take one move alone.
        weights = [len(rest) if name in dict(good.revisions) else 1.0 for name in rest]
        return Line(labels, candidate, [sum(weights) * (4 if needed else 0.1), *weights])

    def _first_bad(self, name: str, good: Candidate, bad: Candidate, others: list[str]) -> Boundary | None:
        """None if the failure shows with the good end's version of it too."""
        start, end = self.space.value(good, name), self.space.value(bad, name)
        if name in dict(bad.revisions) and (is_commit(start) or end == WORKING_TREE):
            return self._first_bad_commit(name, start, end, bad)
        values = self._releases(name, good, bad)
        held = {other: self.space.value(bad, other) for other in others if other not in dict(bad.revisions)}

        @cache
        def candidate(index: int) -> Candidate | None:
            if name == DEEPSPEED or values[index] == end:
                return bad.with_revisions({name: values[index]} if name == DEEPSPEED else {})
            beginning = replace(good, revisions=bad.revisions)
            return self.space.packages.changed(beginning, {**held, name: values[index]}, bad)

        self.judge.progress.say(f"Searching {counted(len(values) - 1, 'release')} of {name}.")
        line = Line([f"{name} {short(value)}" for value in values], candidate)
        boundary = self._boundary(Culprit(name, "release", "", ""), values, line)
        if boundary and boundary.last_good:
            moves = describe_moves(self.space, boundary.last_good, boundary.first_bad, leaving_out=name)
            boundary.culprit.moved_along = moves
        return boundary

    def _first_bad_commit(self, name: str, start: str, end: str, bad: Candidate) -> Boundary | None:
        repository = self.space.repository(name)
        if end != WORKING_TREE:
            commits = repository.line(start, end)
        else:
            head = self.space.head()
            commits = [*(repository.line(start, head) if start != head else [head]), end]
        self.judge.progress.say(f"Searching {counted(len(commits) - 1, 'commit')} of {name}.")
        boundary = self._among_commits(name, commits, bad)
        if not boundary and commits[0] != start:
            raise NoCulprit(
                f"{name} {short(commits[0])}, which both ends come from, fails too: only the good end's "
                "branch mended it. Name an older commit with --good."
            )
        if commits[-1] != WORKING_TREE and repository.is_ancestor(commits[-1], start):
            self.space.notes.append(f"{name} moved back, so what it lacks is its last good commit.")
            return boundary
        while boundary and not boundary.culprit.skipped and is_commit(merge := boundary.culprit.first_bad):
            if len(parents := repository.parents(merge)) != 2:
                break
            # The merge itself ends the line: it is the culprit if its branch passes.
            branch = [*repository.line(*parents), merge]
            self.judge.progress.say(f"{short(merge)} is a merge. Searching its branch.")
            inner = self._among_commits(name, branch, bad)
            if not inner or inner.culprit.first_bad == merge:
                break
            boundary = inner
        if boundary and is_commit(commit := boundary.culprit.first_bad):
            boundary.culprit.subject, boundary.culprit.author = repository.subject_and_author(commit)
        return boundary

    def _among_commits(self, name: str, commits: list[str], bad: Candidate) -> Boundary | None:
        def can_differ(old: int, new: int) -> bool:
            if name != DEEPSPEED or not self.can_affect or commits[new] == WORKING_TREE:
                return True
            return self.can_affect(commits[old], commits[new])

        def files_of(index: int) -> set[str]:
            return set(self.space.repository(name).git.files_differing(commits[index - 1], commits[index]))

        def likely_mends(first_bad: int) -> Iterator[int]:
            """The later commits that change a file of that one, or the test's file."""
            later = range(first_bad + 1, len(commits) - 1)
            files = files_of(first_bad) if later else set()
            test = "/" + self.judge.test_at(candidate(first_bad)).partition("::")[0]
            for index in later:
                if any(file in files or f"/{file}".endswith(test) for file in files_of(index)):
                    yield index

        def candidate(index: int) -> Candidate:
            return bad.with_revisions({name: commits[index]})

        labels = [f"{name} {short(commit)}" for commit in commits]
        line = Line(labels, candidate, can_differ=can_differ, likely_mends=likely_mends)
        return self._boundary(Culprit(name, "commit", "", ""), commits, line)

    def _boundary(self, culprit: Culprit, values: list[str], line: Line) -> Boundary | None:
        answer = search_last_break(self.judge, line)
        self.confidence *= answer.confidence
        if not (answer.first_bad and (first_bad := line.candidate(answer.first_bad))):
            return None
        start = max(answer.last_good, 0)
        culprit.last_good, culprit.first_bad = values[start], values[answer.first_bad]
        culprit.skipped = values[answer.last_good + 1 : answer.first_bad]
        if culprit.skipped and answer.last_good >= 0:
            culprit.earlier_failure = self.judge.other_failure_of(line.labels[start + 1])
        return Boundary(culprit, line.candidate(start) if answer.last_good >= 0 else None, first_bad)

    def _guilty_followers(self, boundary: Boundary) -> Candidate | None:
        """A release may only have brought in the culprit. Gives the candidate that fails without it."""
        good, bad, name = boundary.last_good, boundary.first_bad, boundary.culprit.name
        if good is None or not boundary.culprit.moved_along:
            return None
        without, pins = good, {name: self.space.value(good, name)}
        followers = [other for other in self.space.packages.moved(good, bad) if other != name]
        for other in self._likeliest_first(followers, good, bad):
            # Each goes as far towards its bad version as the pins so far let it.
            releases = self._releases(other, good, bad)
            low, high, middle = 0, len(releases), len(releases) - 1
            while high - low > 1:
                if found := self.space.packages.changed(good, {**pins, other: releases[middle]}, bad):
                    without, low = found, middle
                else:
                    high = middle
                middle = (low + high) // 2
            if low:
                pins[other] = releases[low]
        if not (movable := self.space.packages.moved(good, without)):
            return None
        self.judge.progress.say(f"Trying the packages that {name} brings along, without it.")
        line = Line([_moving(movable), f"{name} too"], [without, bad].__getitem__, [1, 1], is_check=True)
        return without if self._search(line).first_bad == 0 else None


def describe_moves(space: SearchSpace, good: Candidate, bad: Candidate, leaving_out: str = "") -> list[str]:
    return [
        f"{name} {short(space.value(good, name))} -> {short(space.value(bad, name))}"
        for name in space.moved(good, bad)
        if name != leaving_out
    ]


def _moving(names: list[str]) -> str:
    if not names:
        return "the good end"
    more = f" and {len(names) - 3} more" if len(names) > 3 else ""
    return f"the good end with the new {', '.join(names[:3])}{more}"
