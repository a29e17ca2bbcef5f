"""Uses `odinn mcp serve` through the official SDK. Its arguments are that program, and the SDK's mode."""

import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

from mcp import Client, StdioServerParameters
from mcp.types import Implementation

odinn, mode = sys.argv[1:]


def command(*words):
    return json.loads(subprocess.run([odinn, *words], check=True, capture_output=True).stdout)


async def approvals_become(count):
    while len(waiting := command("approvals")) != count:
        await asyncio.sleep(0.05)
    return waiting


async def main():
    server = StdioServerParameters(command=odinn, args=["mcp", "serve"], env=dict(os.environ))
    async with Client(server, mode=mode, client_info=Implementation(name="editor", version="1")) as client:
        names = {tool.name for tool in (await client.list_tools()).tools}
        assert {"workspace_read", "workspace_mutate"} <= names and not {"proof_run", "agent_run"} & names
        assert "hello" in (await client.call_tool("workspace_read", {"path": "a.txt"})).content[0].text
        assert "not offered" in (await client.call_tool("session_create", {})).content[0].text

        for answer in ["approve", "deny", None]:
            path = Path(f"{mode}-{answer}.txt")
            write = {"operation": "write", "path": path.name, "content": "new"}
            writing = asyncio.create_task(client.call_tool("workspace_mutate", write))
            (approval,) = await approvals_become(1)
            assert approval["actor"] == "mcp:editor" and not path.exists()
            if answer:
                command(answer, approval["id"])
                assert (await writing).is_error == (answer == "deny")
            else:
                writing.cancel()
                await approvals_become(0)
            assert path.exists() == (answer == "approve")


asyncio.run(asyncio.wait_for(main(), 120))
