"""Runs in OpenEnv's own environment: URL TOKEN, with episodes to roll out as JSON on stdin."""

import json
import sys

from openenv import GenericEnvClient
from openenv.core import ListToolsAction

url, token = sys.argv[1:]
results = []
with GenericEnvClient(url, headers={"Authorization": f"Bearer {token}"}).sync() as client:
    for request, replies in json.load(sys.stdin):
        steps = [client.reset(**request), *(client.step({"reply": reply}) for reply in replies)]
        results.append([vars(step) for step in steps])
    tools = client.step(ListToolsAction()).observation["tools"]
    try:
        client.reset(split="test")
    except RuntimeError as error:
        print(json.dumps({"episodes": results, "tools": tools, "refusal": str(error)}))
