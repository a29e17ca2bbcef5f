"""An MCP server of the older era, which does as the JSON file in its argument says at that moment.

Like servers on rmcp 2, it exits on any request before `initialize`. Each call, and each cancellation, is added to the file's `.calls`.
"""

import json
import sys
from pathlib import Path

SCRIPT = Path(sys.argv[1])


def send(message: dict) -> None:
    print(json.dumps({"jsonrpc": "2.0"} | message), flush=True)


def note(entry: dict) -> None:
    with SCRIPT.with_suffix(".calls").open("a") as calls:
        print(json.dumps(entry), file=calls)


def call(tool: dict, params: dict) -> dict | None:
    note({"tool": tool["name"], "arguments": params.get("arguments", {})})
    print(tool.get("logs", ""), file=sys.stderr, flush=True)
    if "progress" in tool:
        token = params["_meta"]["progressToken"]
        send({"method": "notifications/progress", "params": {"progressToken": token} | tool["progress"]})
        return None
    return {"content": [{"type": "text", "text": tool.get("result", "Done")}]}


def answer(method: str, params: dict) -> dict | None:
    script = json.loads(SCRIPT.read_text())
    kind, _, verb = method.partition("/")
    if method == "initialize":
        capabilities = {kind: {} for kind in script}
        return {"protocolVersion": "2025-06-18", "capabilities": capabilities, "serverInfo": {"name": "s", "version": "1"}}
    if verb == "templates/list":
        return {"resourceTemplates": []}
    if verb == "list":
        usual = {"inputSchema": {"type": "object"}} if kind == "tools" else {}
        return {kind: [usual | item for item in script[kind]]}
    key = "uri" if kind == "resources" else "name"
    item = next(item for item in script[kind] if item[key] == params[key])
    if kind == "resources":
        return {"contents": [{"uri": item["uri"], "text": item["text"]}]}
    if kind == "prompts":
        return {"messages": [{"role": "user", "content": {"type": "text", "text": item["text"].format(**params["arguments"])}}]}
    return call(item, params)


for number, line in enumerate(sys.stdin):
    request = json.loads(line)
    if number == 0 and request["method"] != "initialize":
        sys.exit("expected initialize")
    if request["method"] == "notifications/cancelled":
        note({"cancelled": True})
    if "id" in request and (result := answer(request["method"], request.get("params", {}))) is not None:
        send({"id": request["id"], "result": result})
