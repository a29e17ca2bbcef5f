"""Does for the MCP conformance suite what a person would: adds its server, signs in when told to, and calls each tool.

Its arguments are the `odinn` program and the server's address.
"""

import json
import os
import subprocess
import sys
import tempfile
import urllib.request

ODINN, URL = sys.argv[1:]
CONTEXT = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
MAX_SIGN_INS = 3
sign_ins = 0


def odinn(*words: str, typed: str = "") -> subprocess.CompletedProcess:
    done = subprocess.run([ODINN, *words], input=typed, capture_output=True, text=True, check=False)
    sys.stderr.write(done.stderr)
    return done


def sign_in() -> None:
    words = [ODINN, "mcp", "login", "suite"]
    if "client_id" in CONTEXT:
        odinn("config", "secret", "set", "SUITE_SECRET", typed=CONTEXT["client_secret"])
        words += ["--client-id", CONTEXT["client_id"], "--client-secret-env", "SUITE_SECRET"]
    with subprocess.Popen(words, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as login:
        for line in login.stderr:
            sys.stderr.write(line)
            if line.startswith("http"):
                urllib.request.urlopen(line.strip()).close()


def insist(*words: str) -> subprocess.CompletedProcess:
    global sign_ins
    while "odinn mcp login" in (done := odinn(*words)).stderr and sign_ins < MAX_SIGN_INS:
        sign_ins += 1
        sign_in()
    return done


with tempfile.TemporaryDirectory() as state:
    os.environ["ODINN_STATE_DIR"] = state
    try:
        odinn("mcp", "add", "suite", "--url", URL)
        tested = insist("mcp", "test", "suite")
        odinn("mcp", "accept", "suite")
        for tool in json.loads(tested.stdout)["servers"][0]["tools"] if tested.stdout else []:
            odinn("grant", "add", "--tool", f"mcp.suite.{tool}")
            insist("run", "--tool", f"mcp.suite.{tool}", "--input-json", '{"a": 2, "b": 3}')
    finally:
        odinn("stop")
