"""What an operator works with: an agent's files, and a seeded source of choices.

An operator takes a `Draw`, and returns the new text of each file that it changes.
"""

import json
import re
from dataclasses import dataclass
from fnmatch import fnmatch
from random import Random

from benchmarks.agreement.changes import syntax
from benchmarks.agreement.samples import Sample

CODE = ("app.*", "tools.*", "parsing.*")
SYNONYMS = {
    "small": "little",
    "large": "big",
    "short": "brief",
    "help": "assist",
    "replies": "answers",
    "new": "fresh",
    "quick": "fast",
    "costs": "comes to",
    "has been": "was",
    "has gone": "went",
    "These": "The following",
    "That is": "This is",
    "It is": "It is now",
    "Lists": "Shows",
    "Finds": "Locates",
    "Checks": "Looks up",
    "Starts": "Begins",
    "Works out": "Calculates",
    "Sorry": "Apologies",
    "Ring": "Call",
}


class DoesNotApplyError(Exception):
    """The agent has nothing for this operator to change."""


@dataclass
class Draw:
    random: Random
    sample: Sample
    files: dict

    def pick(self, choices):
        if not (choices := list(choices)):
            raise DoesNotApplyError
        return self.random.choice(choices)

    def path(self, *patterns):
        return self.pick(p for p in self.files if any(fnmatch(p, each) for each in patterns))

    def place(self, role, among=CODE, like=""):
        """Returns the path, place and text of some code in that role, which matches `like`."""
        paths = [path for path in self.files if any(fnmatch(path, each) for each in among)]
        return self.pick(
            (path, place, text)
            for path in paths
            for place in syntax.places(path, self.files[path], role)
            if re.match(like, text := self.files[path][slice(*place)])
        )

    def edit(self, path, place, new):
        return {path: syntax.replace(self.files[path], place, new)}

    def substitute(self, path, pattern, rewrite):
        """Returns the file with one match of the pattern rewritten."""
        found = self.pick(re.finditer(pattern, self.files[path], re.MULTILINE))
        return self.edit(path, found.span(), rewrite(found[0]))

    def reword(self, path):
        return self.substitute(path, rf"\b({'|'.join(SYNONYMS)})\b(?![(]| [A-Z])", SYNONYMS.get)

    def setting(self, name, rewrite):
        """Returns the settings file with one value rewritten."""
        settings = json.loads(self.files["settings.json"])
        if name not in settings:
            raise DoesNotApplyError
        settings[name] = rewrite(settings[name])
        return {"settings.json": json.dumps(settings, indent=2) + "\n"}

    def misspell(self, word):
        """Returns the word with a letter or digit dropped, doubled, or swapped with the next."""
        at = self.pick(each.start() for each in re.finditer(r"\w\w", word))
        one, two = word[at : at + 2]
        return word[:at] + self.pick([two, one + one + two, two + one]) + word[at + 2 :]

    def miscount(self, digits):
        number = int(digits)
        return str(self.pick([number + 1, abs(number - 1), number * 2, number // 2]))

    def name(self):
        first = self.pick(["current", "next", "raw", "final", "shared", "local", "main", "extra"])
        return f"{first}_{self.pick(['value', 'item', 'entry', 'thing', 'part', 'piece'])}"
