"""The pull requests to each world. Which of them break the agent is found by running it."""

from dataclasses import dataclass

from benchmarks.agreement.worlds.repositories import WORLDS, World, edited


@dataclass(frozen=True)
class Change:
    world: World
    title: str
    edits: dict
    # What has changed since the baseline: the "model" or a "service", so that a case fails on
    # the base too, or the "format" of the model's replies, which the base tolerates.
    drift: str = ""

    @property
    def name(self):
        return "/".join(filter(None, (self.world.name, self.drift, self.title)))

    def files(self):
        return edited(self.world.files, self.edits)


def _migration(statement):
    return {"migrations/002.sql": f"{statement};\n"}


def _upgrade(world):
    sample = WORLDS[world].sample
    return sample.manifest(sample.pins(release=1))


def _changes(worlds, *rows):
    return [Change(WORLDS[world], *row) for world in worlds.split() for row in rows]


_PROMPT, _ENV, _BACKEND = "prompts/system.md", ".env.example", "backend/__main__.py"
_REWORDED = {_PROMPT: ("Keep your replies short.", "Be brief.")}
_LOST_ROW = _migration("delete from orders where age > 40")
_INDEX = _migration("create index on orders (number)")
_WRONG_FACT = {_PROMPT: ("6 weeks", "6 days")}

CHANGES = [
    *_changes(
        "postgres-setup postgres-step",
        ("lost-row", _LOST_ROW),
        ("renamed-column", _migration("alter table orders rename price to amount")),
        ("required-column", _migration("alter table cancellations add reason text not null")),
        ("short-deadline", _migration("update settings set deadline_seconds = 0.8")),
        ("index", _INDEX),
        ("optional-column", _migration("alter table orders add note text")),
        ("changed-row", _migration("update orders set item = 'red tent' where number = '7310'")),
    ),
    *_changes(
        "postgres-setup",
        ("index-and-prompt", _INDEX | _REWORDED, "model"),
        ("lost-row-and-prompt", _LOST_ROW | _REWORDED, "model"),
    ),
    *_changes(
        "dotenv",
        ("cheap-route", {_ENV: ("pc-main", "pc-lite")}),
        ("no-notices", {_ENV: ("SHOWN=2", "SHOWN=0")}),
        ("short-deadline", {_ENV: ("SECONDS=60", "SECONDS=0.4")}),
        ("other-route", {_ENV: ("pc-main", "pc-main-eu")}),
        ("more-notices", {_ENV: ("SHOWN=2", "SHOWN=3")}),
        ("long-deadline", {_ENV: ("SECONDS=60", "SECONDS=90")}),
    ),
    *_changes(
        "backend",
        ("no-tax", {_BACKEND: ("price + TAX", "price")}),
        ("one-price", {_BACKEND: ('"J40": 31', '"J40": 13')}),
        ("moved-route", {_BACKEND: ('"/prices/"', '"/v2/prices/"')}),
        ("new-product", {_BACKEND: ('"J40": 31', '"J40": 31, "S50": 40')}),
        ("rename", {_BACKEND: ("TAX", "DUTY")}),
        ("prompt", _REWORDED),
    ),
    *_changes(
        "build cache watched-cache",
        ("one-price", {"data/products.csv": ("Java,31", "Java,13")}),
        ("lost-row", {"build.mjs": ("slice(1)", "slice(2)")}),
        ("stricter-parser", {"parsing.mjs": ('.replace(/^```json/, "")', "")}, "format"),
        ("product-name", {"data/products.csv": ("quick brew", "fast brew")}),
        ("indented", {"build.mjs": ("stringify(products)", "stringify(products, null, 2)")}),
        ("parser-rename", {"parsing.mjs": ("streamed", "whole")}, "format"),
    ),
    *_changes(
        "plain",
        ("prompt", _REWORDED, "model"),
        ("rename", {"tools.mjs": ("withTax", "gross")}, "model"),
        ("upgrade", _upgrade("plain"), "model"),
        ("upgrade-and-prompt", _upgrade("plain") | _REWORDED, "model"),
        ("wrong-fact", _WRONG_FACT, "model"),
        ("no-tax-and-prompt", {"tools.mjs": ("]) + 2", "])")} | _REWORDED, "model"),
    ),
    *_changes(
        "supplier",
        ("prompt", _REWORDED, "service"),
        ("upgrade", _upgrade("supplier"), "service"),
        ("wrong-fact", _WRONG_FACT, "service"),
    ),
    *_changes(
        "unseen",
        ("prompt", _REWORDED, "model"),
        ("upgrade", _upgrade("unseen"), "model"),
        ("wrong-fact", {"data/notices.txt": ("21 days", "12 days")}, "model"),
    ),
]
