"""`loop advise`."""

from typing import Annotated

import typer

from loop_pipeline.cli.app import JsonFlag, app, out, print_json, printable


@app.command()
def advise(
    task: str,
    top_k: Annotated[int, typer.Option(help="Most procedures.")] = 1,
    user: Annotated[str, typer.Option(help="Also use this user's own entries.", show_default=False)] = "",
    as_json: JsonFlag = False,
) -> None:
    """Say how such a task was done before, with its rules and pitfalls. The advice is not logged."""
    from loop_pipeline.advice.advisor import Advisor
    from loop_pipeline.settings import Settings
    from loop_pipeline.store import open_store

    settings = Settings()
    advice = Advisor(open_store(settings), settings).advise(task, user_id=user, top_k=top_k).advice
    if as_json:
        return print_json(advice)
    return out.print(printable(advice.text) or "No advice: no task like this one has been seen.", soft_wrap=True)
