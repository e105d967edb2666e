"""Checks that a Deployment's volume has exactly the packed files. Takes it, the ConfigMaps and the values."""

import json
import sys
from pathlib import Path

deployment, maps, values = (json.loads(Path(name).read_text()) for name in sys.argv[1:])
data = {it["metadata"]["name"]: it.get("binaryData") for it in maps["items"]}
volume = deployment["spec"]["template"]["spec"]["volumes"][0]
mounted = {
    item["path"]: data[source["configMap"]["name"]][item["key"]]
    for source in volume["projected"]["sources"]
    for item in source["configMap"]["items"]
}
sys.exit(mounted != values["game"]["files"])
