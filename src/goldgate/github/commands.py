"""`/goldgate accept` and `/goldgate run`: which comments give a command, and who may."""

import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from goldgate.gate.verdict import accepted
from goldgate.github.api import Api
from goldgate.github.event import PassOnAcceptance, ReadCommand, RunWithSecrets, Skip
from goldgate.github.payloads import Comment, User
from goldgate.github.sticky import MARKER_START
from goldgate.records.errors import UsageError
from goldgate.records.report import Report

_COMMAND = re.compile(r"/goldgate +(accept|run)(?: +(\S+?)[.,]?)?(?:\s.*)?")


def read_command(api: Api, command: ReadCommand) -> RunWithSecrets | PassOnAcceptance | Skip:
    """Return what a new comment's command calls for, if its author may give it."""
    given, user = dict(_commands(command.comment)), command.comment.user
    if not given or not user:
        return Skip("there is no new command")
    if not api.can_write(user):
        return Skip(f"{user.login} has no write permission")
    pull = api.pull(command.number)
    if pull.state != "open":
        return Skip("the pull request is closed")
    if "run" not in given:
        return PassOnAcceptance(pull, given["accept"], user)
    # Whoever writes both commits can make two share a short id in seconds.
    if len(given["run"]) < len(pull.head.sha):
        raise UsageError(
            "`/goldgate run` needs the full id of the commit that you have read; "
            "the summary of that commit's check has the line to copy"
        )
    if given["run"] != pull.head.sha:
        raise UsageError(
            f"{given['run'][:7]} is not the head of this pull request, so nothing was run; "
            "read what has been pushed since, and name the new head"
        )
    return RunWithSecrets(pull)


def with_acceptance(api: Api, report: Report, number: int, may_accept_own: bool) -> Report:
    """Return the report as a pass if someone with write permission has accepted its digest."""
    thread = api.comments(number)
    accepting = [c for c in thread if any(report.is_covered_by(given) for _, given in _commands(c))]
    notes = []
    for digest, user in dict.fromkeys(acceptances(api, accepting)):
        if not report.is_covered_by(digest):
            continue
        if may_accept_own or user.login != (api.pull(number).user or user).login:
            return accepted(report, digest, user.login)
        notes.append(
            "The author's own acceptance does not count here (`gate.accept_own`); "
            "someone else with write permission must give it."
        )
    return replace(report, notes=[*report.notes, *notes[:1]])


def acceptances(api: Api, thread: Sequence[Comment]) -> list[tuple[str, User]]:
    """Return each digest that someone who now has write permission accepted, with that person."""
    given = [
        (digest, comment.user)
        for comment in thread
        for verb, digest in _commands(comment)
        if verb == "accept" and digest and comment.user
    ]
    writers = set(filter(api.can_write, {user for _, user in given}))
    return [(digest, user) for digest, user in given if user in writers]


def _commands(comment: Comment) -> list[tuple[str, str]]:
    """Return the verb and argument of each command that a person typed, and did not quote."""
    body, user = comment.body or "", comment.user
    # Anyone with write permission can edit a comment, so an edited one may not be its author's.
    edited = "" < comment.created_at < comment.updated_at
    if "/goldgate" not in body or MARKER_START in body or edited or not user or user.is_bot:
        return []
    found = (_COMMAND.fullmatch(line.strip()) for line in _own_words(body))
    return [(match[1], (match[2] or "").strip("`").lower()) for match in found if match]


def _own_words(body: str) -> Iterator[str]:
    """Yield the lines of a comment's top-level paragraphs: no quotation, list, code or HTML."""
    from markdown_it import MarkdownIt

    for block in MarkdownIt().parse(body):
        if block.type == "html_block":
            return  # it may open a quotation, or hide what follows
        if block.type != "inline" or block.level != 1:
            continue
        text = ""
        for token in block.children or ():
            if token.type == "html_inline":
                break
            marked = f"{token.markup}{token.content}{token.markup}"  # code keeps its backticks
            text += "\n" if token.type.endswith("break") else marked
        yield from text.split("\n")
