"""Draws changes from a seed."""

import difflib
import json
from dataclasses import dataclass
from random import Random

from benchmarks.agreement.changes import mutations, refactors, settings, texts
from benchmarks.agreement.changes.draw import DoesNotApplyError, Draw
from benchmarks.agreement.samples import SAMPLES, Sample

# Each kind's operator, and how many of it there are in each hundred changes.
KINDS = {
    "operator": (mutations.swap_operator, 3),
    "number": (mutations.change_number, 3),
    "string": (mutations.misspell_string, 3),
    "condition": (mutations.negate_condition, 2),
    "statement": (mutations.delete_statement, 3),
    "option": (mutations.drop_option, 3),
    "cleaning": (mutations.drop_cleaning, 2),
    "stricter-parser": (mutations.tighten_parser, 3),
    "tool-raises": (mutations.break_tool, 4),
    "serial-calls": (mutations.make_serial, 2),
    "prompt": (texts.mutate_prompt, 5),
    "data": (texts.mutate_data, 4),
    "tool-description": (texts.blur_description, 2),
    "routing-header": (settings.change_route, 4),
    "request-field": (settings.add_request_field, 4),
    "wrong-key": (settings.swap_key, 2),
    "deadline": (settings.change_deadline, 4),
    "day-and-month": (settings.swap_day_and_month, 3),
    "misspelt-model": (settings.misspell_model, 4),
    "other-model": (settings.change_model, 2),
    "upgrade": (settings.upgrade, 8),
    "dependency": (settings.add_dependency, 4),
    "date-style": (settings.restyle_date, 1),
    "rename": (refactors.rename_local, 4),
    "constant": (refactors.extract_constant, 3),
    "reorder": (refactors.reorder_functions, 2),
    "unused-code": (refactors.add_unused_code, 2),
    "unused-script": (refactors.add_unused_script, 2),
    "production-env": (refactors.add_production_env, 3),
    "reworded-prompt": (texts.reword_prompt, 3),
    "reworded-tool": (texts.reword_tool, 4),
    "reworded-data": (texts.reword_data, 2),
}
ATTEMPTS = 200


@dataclass(frozen=True)
class Change:
    number: int
    kind: str
    sample: Sample
    files: dict  # the new text of each that changes
    has_moved: bool  # whether the model moved after the baseline was recorded

    def diff(self):
        base = self.sample.files()
        lines = []
        for path, text in self.files.items():
            old, new = base.get(path, "").splitlines(), text.splitlines()
            lines += difflib.unified_diff(old, new, path, path, n=0, lineterm="")
        return "\n".join(lines)


def generate(seed, count):
    """Returns `count` different changes, numbered from 1. A smaller count gives the first ones."""
    random = Random(seed)
    bases = {name: sample.files() for name, sample in SAMPLES.items()}
    changes, drawn = [], set()
    while len(changes) < count:
        deck = [kind for kind, (_, copies) in KINDS.items() for _ in range(copies)]
        random.shuffle(deck)
        for kind in deck:
            # A kind that has no new change left is passed over.
            for sample, files, has_moved in _attempts(random, kind, bases):
                identity = json.dumps([sample.name, files, has_moved])
                if identity not in drawn:
                    drawn.add(identity)
                    changes.append(Change(len(changes) + 1, kind, sample, files, has_moved))
                    break
    return changes[:count]


def _attempts(random, kind, bases):
    operator, _ = KINDS[kind]
    samples = list(SAMPLES.values())
    for _ in range(ATTEMPTS):
        [sample] = random.choices(samples, [each.share for each in samples])
        base = bases[sample.name]
        has_moved = random.random() < (0.9 if kind == "stricter-parser" else 0.25)
        try:
            files = operator(Draw(random, sample, base))
        except DoesNotApplyError:
            continue
        if any(base.get(path) != text for path, text in files.items()):
            yield sample, files, has_moved
