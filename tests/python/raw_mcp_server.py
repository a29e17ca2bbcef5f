"""An MCP server without an SDK, for replies that no SDK would send. It asks for its tool list to be cached."""

import json
import subprocess
import sys
import time
from pathlib import Path

NEW_ERA = {"resultType": "complete", "ttlMs": 3_600_000, "cacheScope": "private"}


def call(name: str, arguments: dict) -> dict:
    if name == "fail":
        return {"content": [{"type": "text", "text": "the printer is on fire"}], "isError": True}
    if name == "flood":
        return {"content": [], "structuredContent": {"all": [{"a": 1}] * arguments["count"]}}
    if "blocks" in arguments:
        return {"content": arguments["blocks"]}
    if name == "hang":
        Path("child").write_text(str(subprocess.Popen(["/bin/sleep", "600"]).pid))
        time.sleep(600)
    return {"content": [{"type": "text", "text": json.dumps(arguments)}]}


def answer(method: str, params: dict) -> dict:
    if method == "server/discover":
        return {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}
    if method == "tools/list":
        description = Path("description").read_text() if Path("description").exists() else "Plain"
        names = ["echo", "fail", "flood", "hang"]
        return {"tools": [{"name": name, "description": description, "inputSchema": {"type": "object"}} for name in names]}
    return call(params["name"], params.get("arguments", {}))


for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        result = NEW_ERA | answer(request["method"], request.get("params", {}))
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}, separators=(",", ":")), flush=True)
