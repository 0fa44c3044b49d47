"""The Developer Certificate of Origin's rule for one commit."""

import re
from dataclasses import dataclass

_SIGN_OFF = re.compile(r"^Signed-off-by: (.*) <(.*)>\s*$", re.IGNORECASE | re.MULTILINE)
_WORD = r"[\w!#$%&'*+/=?^`{|}~-]+"
_LABEL = r"[a-z\d]([a-z\d-]{0,61}[a-z\d])?"
_ADDRESS = re.compile(
    rf"(?=[^@]{{1,64}}@.{{1,255}}$){_WORD}(\.{_WORD})*@({_LABEL}\.)+(?=[a-z].){_LABEL}", re.ASCII
)


@dataclass(frozen=True)
class Person:
    name: str
    email: str

    def __str__(self) -> str:
        return f"{self.name} <{self.email}>"


@dataclass(frozen=True)
class Commit:
    sha: str
    author: Person
    committer: Person
    message: str
    is_merge: bool = False

    @property
    def subject(self) -> str:
        return self.message.partition("\n")[0]

    @property
    def claims_a_bot(self) -> bool:
        return "[bot]" in str(self.author).lower()


def sign_off_fault(commit: Commit) -> str:
    """What is wrong with the commit's sign-off. Empty if nothing is."""
    signers = [Person(*found) for found in _SIGN_OFF.findall(commit.message)]
    allowed = {str(commit.author).lower(), str(commit.committer).lower()}
    own = [signer for signer in signers if signer.name and str(signer).lower() in allowed]
    if any(_ADDRESS.fullmatch(signer.email.lower()) for signer in own):
        return ""
    if own:
        return f"{own[0].email} is not a well-formed address"
    if signers:
        return f"it is signed off by {signers[0]}, and its author is {commit.author}"
    return f"it has no line `Signed-off-by: {commit.author}`"
