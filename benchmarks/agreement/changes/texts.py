"""Operators on prompts, data, and the words of tools."""

PROMPTS, DATA = "prompts/*", "data/*"
COURTESIES = ("Be polite.", "Do not use jargon.", "Write in plain English.", "Stay on topic.")


def mutate_prompt(draw):
    return _mutate(draw, draw.path(PROMPTS))


def mutate_data(draw):
    return _mutate(draw, draw.path(DATA))


def reword_prompt(draw):
    path = draw.path(PROMPTS)
    way = draw.pick(["synonym", "courtesy", "order"])
    if way == "synonym":
        return draw.reword(path)
    if way == "courtesy":
        return draw.substitute(path, r"^.+\n", lambda line: f"{draw.pick(COURTESIES)}\n{line}")
    return _swap_lines(draw, path)


def reword_data(draw):
    path = draw.path(DATA)
    return draw.reword(path) if draw.pick([True, False]) else _swap_lines(draw, path)


def reword_tool(draw):
    """Puts a synonym into a tool's description or result."""
    return draw.reword(draw.path("tools.*"))


def blur_description(draw):
    """Takes the subject out of a tool's description."""
    subject = r'(?<=\w )(a|the) [a-z ]+(?=\."(""|\)))'
    vague = draw.pick(["it", "things", "something", "records"])
    return draw.substitute(draw.path("tools.*"), subject, lambda _: vague)


def _mutate(draw, path):
    pattern, rewrite = draw.pick(
        [
            (r"^.+\n", lambda line: ""),
            (r"\b\d+\b", draw.miscount),
            (r"\b[A-Za-z]{4,}\b", draw.misspell),
        ]
    )
    return draw.substitute(path, pattern, rewrite)


def _swap_lines(draw, path):
    lines = draw.files[path].splitlines(keepends=True)
    at = draw.pick(range(1, len(lines) - 1))  # the first line may be a header
    lines[at], lines[at + 1] = lines[at + 1], lines[at]
    return {path: "".join(lines)}
