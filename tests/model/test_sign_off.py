import random

from dsci.model.sign_off import Commit, Person, sign_off_fault


def test_only_a_whole_line_with_the_authors_own_well_formed_address_counts():
    chance = random.Random(11)
    good = ["a@b.co", "a.b+c@d-e.f.org", "1+x@users.noreply.github.com"]
    bad = ["a@b", "a..b@c.de", "a@-b.co", "a@b.c", "a@b.1x", "é@b.co", "a@b@c.de", f"{'a' * 65}@b.co", ""]
    for _ in range(300):
        author = Person(chance.choice(["Zoë Ng", "o'Neil"]), chance.choice(good + bad))
        line = chance.choice([str, str.upper, str.lower])(f"Signed-off-by: {author}")
        before, after = chance.choice([("", ""), ("", " \r"), ("", "\nMore"), ("> ", ""), ("", " too")])
        commit = Commit("", author, Person("c", "c@d.ef"), f"Subject\n\n{before}{line}{after}")
        counts = author.email in good and not before and after != " too"
        assert (not sign_off_fault(commit)) == counts, commit
