"""The MCP server: each tool is one call of the service."""

from collections.abc import Callable
from functools import wraps
from inspect import signature
from typing import Annotated, Any

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.transport_security import TransportSecuritySettings
from mcp.types import ToolAnnotations
from pydantic import Field
from starlette.applications import Starlette

from loop_client.results.advice import Advice
from loop_client.results.search import Feedback, Forgotten, Memory, Mode, Receipt, SearchResult, Topic
from loop_pipeline.advice.advisor import FailedCall
from loop_pipeline.errors import InvalidInput, LoopError
from loop_pipeline.runs.events import EventType
from loop_pipeline.settings import Settings
from loop_pipeline.web.api import Id
from loop_pipeline.web.server import on_demand

TraceId = Annotated[Id, Field(description="The conversation's id.")]
TurnId = Annotated[Id, Field(description="The turn within the conversation: 1 for the first user input, and so on.")]

_INSTRUCTIONS = (
    "Knowledge learned from this agent's earlier conversations. Search it before you answer, and ask for advice "
    "before a task. Pass the same trace_id and turn_id to these and to the user's feedback, so that they improve."
)


def create_server(settings: Settings, only_user: str = "", default_user: str = "", documents: bool = True) -> MCPServer:
    """With `only_user`, the tools have no argument that could name another. `default_user` is for calls with none."""
    server = MCPServer("loop-pipeline", instructions=_INSTRUCTIONS, log_level="WARNING")
    service = on_demand(settings)

    def tool(function: Callable[..., Any]) -> None:
        whole = signature(function)

        @wraps(function)
        def call(**arguments: Any) -> Any:
            if "user_id" in whole.parameters:
                arguments["user_id"] = only_user or arguments["user_id"] or default_user
            try:
                return function(**arguments)
            except LoopError as error:  # the SDK hides the message of any other exception
                raise ToolError(str(error)) from None

        offered = [parameter for name, parameter in whole.parameters.items() if not (only_user and name == "user_id")]
        call.__signature__ = whole.replace(parameters=offered)  # type: ignore[attr-defined]
        erases = function.__name__ == "forget_memory"
        server.tool(annotations=ToolAnnotations(destructive_hint=erases, open_world_hint=False))(call)

    @tool
    def log_event(
        event_type: EventType,
        content: str,
        trace_id: TraceId = "",
        turn_id: TurnId = "",
        tool_name: str = "",
        user_id: Id = "",
        segment: Id = "",
        metadata: dict[str, Any] | None = None,
        event_id: Id = "",
        timestamp: str = "",
    ) -> Receipt:
        """Store one event of a conversation, or a document. All but a document need a trace_id."""
        if (only_user or not documents) and event_type == "document":
            raise InvalidInput("Every user finds a document, so this server takes none. Use `loop ingest`.")
        turn = {"trace_id": trace_id, "turn_id": turn_id, "user_id": user_id, "segment": segment}
        details = {"tool_name": tool_name, "metadata": metadata, "event_id": event_id, "timestamp": timestamp}
        return service().log([{"event_type": event_type, "content": content, **turn, **details}])

    @tool
    def search_knowledge(
        query: str,
        trace_id: TraceId = "",
        turn_id: TurnId = "",
        top_k: int | None = None,
        mode: Mode = "hybrid",
        tags: list[str] | None = None,
        user_id: Id = "",
        segment: Id = "",
        previous: Annotated[str, Field(description="The user's message before a follow-up question.")] = "",
        topic: Annotated[str, Field(description="Only entries of this topic, by its id.")] = "",
    ) -> SearchResult:
        """Find knowledge for a question. With a trace_id and turn_id the search is logged, to be learned from."""
        turn = {"trace_id": trace_id, "turn_id": turn_id, "user_id": user_id, "segment": segment}
        return service().search(
            query, top_k=top_k, mode=mode, tags=tags, previous=previous or None, topic=topic, **turn
        )

    @tool
    def advise(
        task: str,
        trace_id: TraceId = "",
        turn_id: TurnId = "",
        top_k: int | None = None,
        user_id: Id = "",
        failed_call: FailedCall | None = None,
        error: Annotated[str, Field(description="What the failed call answered.")] = "",
    ) -> Advice:
        """Before a task: calls that worked on tasks like it. After a tool's error: give both, and get what fixed it."""
        turn = {"trace_id": trace_id, "turn_id": turn_id, "user_id": user_id}
        return service().advise(task, top_k=top_k, failed_call=failed_call, error=error, **turn)

    @tool
    def memories(user_id: Id = "") -> list[Memory]:
        """What is remembered of the user, such as their preferences and circumstances, each with its date."""
        return service().memories(user_id)

    @tool
    def forget_memory(knowledge_id: Id, user_id: Id = "") -> Forgotten:
        """Erase one of the user's own memories for good, when they ask you to. `memories` and hits give the id."""
        return service().forget_memory(user_id, knowledge_id)

    @tool
    def topics(user_id: Id = "") -> list[Topic]:
        """What the knowledge is about. A search can be narrowed to a topic by its id."""
        return service().topics(user_id)

    @tool
    def record_feedback(
        trace_id: TraceId, turn_id: TurnId, feedback: Feedback, user_id: Id = "", comment: str = ""
    ) -> Receipt:
        """Record what the user made of a turn's answer."""
        return service().feedback(trace_id, turn_id, feedback, user_id=user_id, comment=comment)

    @tool
    def record_outcome(trace_id: TraceId, reward: float) -> Receipt:
        """Record how a task ended, once that is known: 1 for a success, and 0 for a failure."""
        return service().outcome(trace_id, reward)

    return server


def create_app(settings: Settings, only_user: str = "") -> Starlette:
    """Streamable HTTP at /mcp. Host, Origin and token are left to the guard that the API has too."""
    return create_server(settings, only_user, documents=not settings.token).streamable_http_app(
        stateless_http=True,
        json_response=True,
        max_request_body_size=settings.max_request_bytes,
        transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),
    )
