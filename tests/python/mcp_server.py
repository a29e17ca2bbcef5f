"""An MCP server on the official SDK: on stdio, or with an argument on HTTP, whose port it prints."""

import os
import socket
import sys
import time
from pathlib import Path

import uvicorn
from mcp.server import MCPServer

server = MCPServer("stand-in")
description = Path("description")


@server.tool(description=description.read_text() if description.exists() else "Adds two numbers")
def add(a: int, b: int) -> int:
    return a + b


@server.tool()
def variables() -> str:
    return " ".join(f"{name}={len(value)}" for name, value in sorted(os.environ.items()) if name != "LC_CTYPE")


@server.tool()
def hang() -> None:
    time.sleep(600)


@server.tool()
def die() -> None:
    os._exit(1)


if len(sys.argv) > 1:
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error")).run([listener])
else:
    server.run()
