"""Answers one message with the official package, which is large: import this only when needed."""

from collections.abc import Mapping
from typing import Any

import httpx2
from asgiref.sync import async_to_sync, sync_to_async
from mcp import MCPError, types
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from reliant import __version__
from reliant.lib import jsontext
from reliant.mcp.tools import TOOLS, Tool
from reliant.projects.api import as_refusal
from reliant.projects.models import EndUser

# The package insists on both, and the reply is JSON whatever the client accepts.
_JSON = {"content-type": "application/json", "accept": "application/json, text/event-stream"}

_LISTED = [
    types.Tool(
        name=name,
        description=tool.description,
        input_schema=tool.input_schema,
        annotations=types.ToolAnnotations(
            read_only_hint=tool.read_only,
            destructive_hint=tool.destructive,
            idempotent_hint=True,
            open_world_hint=False,
        ),
    )
    for name, tool in TOOLS.items()
]


def _result(tool: Tool, person: EndUser, arguments: dict[str, Any]) -> types.CallToolResult:
    """A failure is a result, so that the model reads it. The package would quote any exception."""
    try:
        value = tool.call(person, arguments)
    except Exception as error:
        message = types.TextContent(text=as_refusal(error).message)
        return types.CallToolResult(content=[message], is_error=True)
    text = types.TextContent(text=jsontext.dumps(value))
    return types.CallToolResult(content=[text], structured_content=value)


def _server(person: EndUser) -> Server[Any]:
    async def list_tools(context: Any, params: Any) -> types.ListToolsResult:
        return types.ListToolsResult(tools=_LISTED)

    async def call_tool(context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        if params.name not in TOOLS:
            raise MCPError(types.INVALID_PARAMS, f"Unknown tool. There are: {', '.join(TOOLS)}.")
        # On the request's own thread, which has its database connection.
        return await sync_to_async(_result)(TOOLS[params.name], person, params.arguments or {})

    return Server("Reliant", version=__version__, on_list_tools=list_tools, on_call_tool=call_tool)


@async_to_sync
async def answer(person: EndUser, body: bytes, headers: Mapping[bytes, bytes]) -> httpx2.Response:
    """With no session, so any process can answer any message."""
    manager = StreamableHTTPSessionManager(
        _server(person), json_response=True, stateless=True, max_request_body_size=len(body)
    )
    request = httpx2.Request("POST", "http://localhost/mcp", headers=headers, content=body)
    request.headers.update(_JSON)
    async with manager.run():
        # This transport calls the package's ASGI application directly, with no socket.
        response = await httpx2.ASGITransport(manager.handle_request).handle_async_request(request)
        await response.aread()
    return response
