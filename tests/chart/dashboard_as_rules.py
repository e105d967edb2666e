"""Prints the dashboard's queries as recording rules, so that promtool can parse them."""

import json
import re
from pathlib import Path

dashboard = json.loads(Path("deploy/chart/files/dashboard.json").read_text())
queries = [
    target["expr"] for panel in dashboard["panels"] for target in panel["targets"]
]
rules = [
    {"record": f"query_{number}", "expr": re.sub(r"\$__\w+", "5m", query)}
    for number, query in enumerate(queries)
]
print(json.dumps({"groups": [{"name": "dashboard", "rules": rules}]}))
