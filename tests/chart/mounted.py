"""Checks that a Deployment's volume has exactly the packed files. Takes it, the ConfigMaps and the values."""

import json
import sys
from pathlib import Path

deployment, maps, values = (json.loads(Path(name).read_text()) for name in sys.argv[1:])
data = {it["metadata"]["name"]: it.get("binaryData") for it in maps["items"]}
sources = [it["configMap"] for it in deployment["spec"]["template"]["spec"]["volumes"][0]["projected"]["sources"]]
mounted = {item["path"]: data[source["name"]][item["key"]] for source in sources for item in source["items"]}
sys.exit(mounted != values["game"]["files"])
