"""What an agent would be told: `loop search`, `ask`, `advise` and `topics`."""

from functools import partial
from textwrap import indent
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from loop_pipeline.cli.app import JsonFlag, app, err, open_service, out, print_json, print_table, printable
from loop_pipeline.errors import InvalidInput

if TYPE_CHECKING:
    from loop_client.results.search import Answer, Hit

User = Annotated[str, typer.Option(help="Also use this user's own entries.", show_default=False)]
Segment = Annotated[str, typer.Option(help="Use this segment's config.", show_default=False)]
_WHO_GETS_THEM = (
    "Search as their owner with --user. An answer is shared once {users} users were given it, or with "
    "`loop knowledge approve ID`. If the agent serves one person or team, set LOOP_DEFAULT_USER."
)


@app.command()
def search(
    query: str,
    top_k: Annotated[int | None, typer.Option(help="Most hits. Default: the active config's.")] = None,
    mode: Annotated[Literal["keyword", "vector", "hybrid"], typer.Option(help="How to match.")] = "hybrid",
    tag: Annotated[list[str] | None, typer.Option(help="Only entries with this tag. Repeat it for more.")] = None,
    user: User = "",
    segment: Segment = "",
    previous: Annotated[str, typer.Option(help="The message before a follow-up question.", show_default=False)] = "",
    topic: Annotated[str, typer.Option(help="Only this topic, by id or name.", show_default=False)] = "",
    why: Annotated[bool, typer.Option("--why", help="Show what each score is made of, and the near misses.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Show what an agent would find and, apart from that, the private entries that match. Nothing is logged."""
    from loop_pipeline.search.ranking.explanation import ExplainedHit, Explanation

    service = open_service()
    options: dict[str, Any] = {"top_k": top_k, "mode": mode, "tags": tag or None, "previous": previous}
    options |= {"user_id": user, "segment": segment}
    found = (service.explain if why else service.search)(query, topic=topic, **options)
    private = [] if topic else service.searcher.search_private(query, **options)  # topics hold only shared entries
    if as_json:
        return print_json({**dict(found), "private": private})
    count = 0
    for hit in found.hits:
        count += (returned := not isinstance(hit, ExplainedHit) or hit.returned)
        scores = ""
        if isinstance(hit, ExplainedHit):
            parts = [f"{name} {value:+.2f}" for name, value in hit.parts.items() if round(value, 2)]
            scores = f"{', '.join(parts)}; terms: {' '.join(hit.terms) or 'none'}\n"
        _print_hit(f"{count}." if returned else "Missed,", hit, scores)
    version = found.config.version if isinstance(found, Explanation) else found.config_version
    out.print(f"{count or 'No'} {'hit' if count == 1 else 'hits'} under config {version}.")
    if private:
        out.print("\nThese private entries match too. An agent would not get them for this search.\n", style="yellow")
        for each in private:
            _print_hit(f"Private to {each.owner},", each)
        out.print(_WHO_GETS_THEM.format(users=service.settings.share_after_users))
    return None


def _print_hit(title: str, hit: "Hit", scores: str = "") -> None:
    support = f"{hit.conversations} conversations" if hit.conversations > 1 else ""
    about = [hit.source_type, f"{hit.date:%Y-%m-%d}", support, hit.knowledge_id, ", ".join(hit.tags)]
    out.print(
        printable("  ".join(filter(None, [f"{title} score {hit.score:.2f}", *about]))), style="bold", soft_wrap=True
    )
    out.print(indent(printable(scores + hit.text), "   ") + "\n", soft_wrap=True)


@app.command()
def ask(
    question: Annotated[str, typer.Argument(help="What to ask.")],
    no_rag: Annotated[bool, typer.Option("--no-rag", help="Ask the LLM alone, with no search.")] = False,
    compare: Annotated[bool, typer.Option("--compare", help="Show the answers with and without retrieval.")] = False,
    user: User = "",
    segment: Segment = "",
    trace: Annotated[str, typer.Option(help="Ask a follow-up in this conversation.", show_default=False)] = "",
    as_json: JsonFlag = False,
) -> None:
    """Answer through the LLM, with citations, and log the turn."""
    from loop_pipeline import ask as answering

    if no_rag and compare:
        raise InvalidInput("--compare shows the answer without retrieval too. Give it or --no-rag, not both.")
    service = open_service()
    with err.status("Asking"):
        answer = answering.compare if compare else partial(answering.ask, rag=not no_rag)
        result = answer(service, question, trace_id=trace, user_id=user, segment=segment)
    if as_json:
        print_json(result)
    elif isinstance(result, answering.Comparison):
        columns = {"With retrieval": result.with_rag, "Without retrieval": result.without_rag}
        print_table([{title: each.text for title, each in columns.items()}])
        _print_sources(result.with_rag)
    else:
        out.print(printable(result.text), soft_wrap=True)
        _print_sources(result)


def _print_sources(answer: "Answer") -> None:
    out.print()
    for citation in answer.citations:
        line = f"[{citation.number}] {citation.knowledge_id}  {' '.join(citation.text.split())}"
        out.print(printable(line), no_wrap=True, overflow="ellipsis")
    if answer.config_version and not answer.citations:
        why = "it uses none of the entries found" if answer.hits else "the search found nothing"
        out.print(f"This answer has no source: {why}.")
    if answer.shortened:
        out.print(f"Hits {answer.shortened} were shown in part. Raise LOOP_LLM_CONTEXT_TOKENS to show them whole.")
    config = f", config {answer.config_version}" if answer.config_version else ""
    out.print(f"{answer.model}{config}. Logged as trace {answer.trace_id}, turn {answer.turn_id}.", style="dim")


@app.command()
def advise(
    task: str,
    top_k: Annotated[int, typer.Option(help="Most procedures.")] = 1,
    user: User = "",
    failed_call: Annotated[str, typer.Option(help="The tool that failed. Needs --error.", show_default=False)] = "",
    error: Annotated[str, typer.Option(help="What that tool answered.", show_default=False)] = "",
    as_json: JsonFlag = False,
) -> None:
    """Say how such a task was done before, or what fixed an error. The advice is not logged."""
    call = {"name": failed_call} if failed_call else None
    advice = open_service().advise(task, user_id=user, top_k=top_k, failed_call=call, error=error)
    if as_json:
        return print_json(advice)
    return out.print(printable(advice.text) or "No advice: past runs show no sure way to do this.", soft_wrap=True)


@app.command()
def topics(as_json: JsonFlag = False) -> None:
    """List what the shared knowledge is about, the largest topic first."""
    found = open_service().topics()
    if as_json:
        return print_json(found)
    lines = [f"{each.topic_id}  {each.entries:>7,}  {'  ' * bool(each.parent_id)}{each.name}" for each in found]
    return out.print(printable("\n".join(lines)) or "No topics yet. Load something, then `loop run`.", soft_wrap=True)
