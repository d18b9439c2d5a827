"""A stand-in for GitHub's REST API, as one repository's workflow token sees it."""

import itertools
import re
from datetime import UTC, datetime, timedelta

from tests.standins.server import Reply, Server

REPOSITORY = "acme/shop"
TOKEN = "stand-in-token-0123456789"
BOT = "github-actions[bot]"

_USER_LINKS = "avatar events followers following gists html organizations received_events repos"
_USER_LINKS += " starred subscriptions"
_REPOSITORY_LINKS = """
    archive assignees blobs branches clone collaborators comments commits compare contents
    contributors deployments downloads events forks git git_commits git_refs git_tags hooks html
    issue_comment issue_events issues keys labels languages merges milestones mirror notifications
    pulls releases ssh stargazers statuses subscribers subscription svn tags teams trees
"""
_PULL_LINKS = "comments commits diff html issue patch review_comment review_comments statuses"
_RUN_LINKS = "artifacts cancel check_suite html jobs logs rerun workflow"


def refusal(status=403, message="Resource not accessible by integration", **headers):
    return Reply({"message": message}, status, headers)


class GitHub(Server):
    """`fault(request, serve)` may answer in place of the API; `serve()` gives the usual reply."""

    def __init__(self, prefix=""):
        super().__init__()
        self.api = self.url + prefix
        self._prefix = prefix
        self.login = BOT
        self.roles = {"maintainer": "write", "author": "write"}
        self.comments, self.pulls, self.issues, self.runs = [], {}, [], []
        self.reruns, self.dispatches, self.replies = [], [], []
        self.pulls_of = {}  # by commit: the numbers of the pull requests that hold it
        self.fault = lambda request, serve: serve()
        self._ids = itertools.count(1001)

    def comment(self, body, by="maintainer", number=1, edited=False):
        id_ = next(self._ids)
        comment = self._record(f"issues/comments/{id_}", id_, "html") | {
            "issue_url": self._link(f"issues/{number}"),
            "body": body,
            "user": self.user(by),
        }
        if edited:
            comment["updated_at"] = _time(next(self._ids))
        self.comments.append(comment)
        return comment

    def bodies(self, number=1):
        """What the token has written on a pull request."""
        return [c["body"] for c in self._thread(number) if c["user"]["login"] == self.login]

    def writes(self):
        asked = (request for request in self.requests if not request.path.endswith("/graphql"))
        return [request for request in asked if request.method != "GET"]

    def set_pull(self, number, *, base, head, merge, author="author", fork=False):
        """`base` and `head` are each a branch and its commit."""
        ends = {"base": (base, REPOSITORY), "head": (head, "visitor/shop" if fork else REPOSITORY)}
        pull = self._record(f"pulls/{number}", number, _PULL_LINKS)
        for name, ((ref, sha), repository) in ends.items():
            repo = self.repository(repository)
            pull[name] = {"label": ref, "ref": ref, "sha": sha, "repo": repo, "user": repo["owner"]}
        links = "comments commits html issue review_comment review_comments self statuses"
        self.pulls[number] = pull | {
            **_all("assignee auto_merge body closed_at mergeable merged_at merged_by", None),
            **_all("additions changed_files comments commits deletions review_comments", 0),
            **_all("locked maintainer_can_modify merged", False),
            "_links": _all(links, {"href": pull["url"]}),
            "author_association": "NONE",
            "labels": [],
            "merge_commit_sha": merge,
            "mergeable_state": "unknown",
            "milestone": None,
            "number": number,
            "state": "open",
            "title": "A change",
            "user": self.user(author),
        }

    def set_merged(self, number, commits):
        self.pulls[number] |= {"state": "closed", "merged": True, "merged_at": _time(0)}
        self.pulls_of |= {sha: [number] for sha in commits}

    def add_run(self, head, conclusion, workflow="goldgate", **fields):
        id_ = next(self._ids)
        run = self._record(f"actions/runs/{id_}", id_, _RUN_LINKS) | {
            **_all("repository head_repository", self.repository()),
            **_all("name display_title", workflow),
            **_all("head_branch head_commit pull_requests", None),
            **_all("run_number workflow_id", 1),
            "conclusion": conclusion,
            "event": "pull_request",
            "head_sha": head,
            "path": f".github/workflows/{workflow}.yml",
            "status": "completed" if conclusion else "in_progress",
        }
        self.runs.append(run | fields)
        return id_

    def end_run(self, id_, conclusion):
        self._run(id_).update(status="completed", conclusion=conclusion)

    def user(self, login):
        return self._record(f"users/{login}", sum(login.encode()), _USER_LINKS) | {
            "gravatar_id": "",
            "login": login,
            "site_admin": False,
            "type": "Bot" if login.endswith("[bot]") else "User",
        }

    def repository(self, full_name=REPOSITORY):
        owner, name = full_name.split("/")
        counts = "forks forks_count open_issues open_issues_count size stargazers_count watchers"
        flags = "archived disabled fork has_downloads has_issues has_pages has_projects has_wiki"
        return self._record("", sum(full_name.encode()), _REPOSITORY_LINKS) | {
            **_all(f"{counts} watchers_count", 0),
            **_all(f"{flags} private", False),
            **_all("description homepage language license pushed_at", None),
            "default_branch": "main",
            "full_name": full_name,
            "name": name,
            "owner": self.user(owner),
        }

    def handle(self, request):
        return self.fault(request, lambda: self._serve(request))

    def _serve(self, request):
        path = request.path.removeprefix(self._prefix)
        line = f"{request.method} {path.removeprefix(f'/repos/{REPOSITORY}')}"
        reply = refusal(404, "Not Found")
        if request.headers.get("authorization") != f"token {TOKEN}":
            reply = refusal(401, "Bad credentials")
        else:
            for pattern, route in _ROUTES.items():
                if found := re.fullmatch(pattern, line):
                    reply = route(
                        self, request, *(int(g) if g.isdigit() else g for g in found.groups())
                    )
        self.replies.append((request, reply))
        return reply

    def _who(self, request):
        return refusal() if self.login.endswith("[bot]") else Reply(self.user(self.login))

    def _viewer(self, request):
        return Reply({"data": {"viewer": {"login": self.login}}})

    def _list_comments(self, request, number):
        return self._page(request, self._thread(number))

    def _add_comment(self, request, number):
        if len(request.json["body"]) > 65_536:
            return refusal(422, "Body is too long")
        return Reply(self.comment(request.json["body"], self.login, number), 201)

    def _change_comment(self, request, id_):
        comment = next(comment for comment in self.comments if comment["id"] == id_)
        if request.method == "DELETE":
            self.comments.remove(comment)
            return Reply(b"", 204)
        if len(request.json["body"]) > 65_536:
            return refusal(422, "Body is too long")
        comment |= {"body": request.json["body"], "updated_at": _time(next(self._ids))}
        return Reply(comment)

    def _permission(self, request, login):
        if (role := self.roles.get(login)) is None:
            return refusal(404, "Not Found")
        permission = {"maintain": "write", "triage": "read"}.get(role, role)
        user = self.user(login) | {"role_name": role}
        return Reply({"permission": permission, "role_name": role, "user": user})

    def _list_pulls(self, request):
        pulls = [p for p in self.pulls.values() if p["state"] == request.query.get("state", "open")]
        for end in request.query.keys() & {"head", "base"}:
            pulls = [p for p in pulls if p[end]["ref"] == request.query[end].rpartition(":")[2]]
        return self._page(request, pulls)

    def _commits_pulls(self, request, sha):
        return self._page(request, [self.pulls[number] for number in self.pulls_of.get(sha, ())])

    def _pull(self, request, number):
        return Reply(self.pulls[number]) if number in self.pulls else refusal(404, "Not Found")

    def _list_runs(self, request):
        fields = {"event": "event", "head_sha": "head_sha", "branch": "head_branch"}
        wanted = {fields[name]: value for name, value in request.query.items() if name in fields}
        runs = [run for run in self.runs[::-1] if wanted.items() <= run.items()]
        return Reply({"total_count": len(runs), "workflow_runs": runs})

    def _rerun(self, request, id_):
        if self._run(id_)["status"] != "completed":
            return refusal(403, "This workflow is already running")
        self.reruns.append(id_)
        self._run(id_).update(status="queued", conclusion=None)
        return Reply({}, 201)

    def _dispatch(self, request, workflow):
        branch = request.json["ref"]
        self.dispatches.append((f"{workflow}.yml", branch))
        queued = {"event": "workflow_dispatch", "head_branch": branch, "status": "queued"}
        self.add_run("0" * 40, None, workflow, **queued)
        return Reply(b"", 204)

    def _list_issues(self, request):
        wanted = (request.query.get("state", "open"), request.query["creator"])
        return self._page(
            request, [i for i in self.issues if (i["state"], i["user"]["login"]) == wanted]
        )

    def _open_issue(self, request):
        number = next(self._ids)
        issue = self._record(f"issues/{number}", number, "html") | request.json
        self.issues.append(
            issue | {"number": number, "state": "open", "user": self.user(self.login)}
        )
        return Reply(self.issues[-1], 201)

    def _edit_issue(self, request, number):
        issue = next(issue for issue in self.issues if issue["number"] == number)
        issue |= request.json
        return Reply(issue)

    def _run(self, id_):
        return next(run for run in self.runs if run["id"] == id_)

    def _thread(self, number):
        return [c for c in self.comments if c["issue_url"].endswith(f"/issues/{number}")]

    def _page(self, request, items):
        size, page = (
            min(100, int(request.query.get("per_page", 30))),
            int(request.query.get("page", 1)),
        )
        following = f'<{self.url}{request.path}?per_page={size}&page={page + 1}>; rel="next"'
        headers = {"link": following} if len(items) > size * page else {}
        return Reply(items[size * (page - 1) : size * page], headers=headers)

    def _link(self, path):
        return f"{self.api}/repos/{REPOSITORY}/{path}".rstrip("/")

    def _record(self, path, id_, links):
        url = self._link(path)
        times = _all("created_at updated_at", _time(id_))
        return (
            {f"{name}_url": url for name in links.split()}
            | times
            | {"id": id_, "node_id": f"N{id_}", "url": url}
        )


_ROUTES = {
    r"GET /user": GitHub._who,
    r"POST (?:/api)?/graphql": GitHub._viewer,
    r"GET /issues/(\d+)/comments": GitHub._list_comments,
    r"POST /issues/(\d+)/comments": GitHub._add_comment,
    r"(?:PATCH|DELETE) /issues/comments/(\d+)": GitHub._change_comment,
    r"GET /collaborators/([^/]+)/permission": GitHub._permission,
    r"GET /pulls": GitHub._list_pulls,
    r"GET /pulls/(\d+)": GitHub._pull,
    r"GET /commits/(\w+)/pulls": GitHub._commits_pulls,
    r"POST /actions/workflows/([\w-]+)\.yml/dispatches": GitHub._dispatch,
    r"GET /actions/runs": GitHub._list_runs,
    r"POST /actions/runs/(\d+)/rerun": GitHub._rerun,
    r"GET /issues": GitHub._list_issues,
    r"POST /issues": GitHub._open_issue,
    r"PATCH /issues/(\d+)": GitHub._edit_issue,
}


def _all(names, value):
    return dict.fromkeys(names.split(), value)


def _time(tick):
    moment = datetime(2027, 1, 1, tzinfo=UTC) + timedelta(seconds=tick)
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")
