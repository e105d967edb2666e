"""Stands in for a payment provider. It sells gems, tells the fleet of each sale, and answers about receipts.

export SHOP_TOKEN=letmein FLEET_KEY=$(outrigger key shop --role backend)
python3 examples/shop/mock_shop.py
curl -d '{"playerId": "bot-1", "gems": 100}' http://127.0.0.1:8080/buy
"""

import argparse
import json
import os
import threading
import time
import uuid
from http.client import HTTPConnection, HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

parser = argparse.ArgumentParser(
    description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
)
parser.add_argument("--port", type=int, default=8080)
parser.add_argument("--admin", default="127.0.0.1:7771", help="a gateway's admin port")
parser.add_argument(
    "--delay", type=float, default=0, help="seconds that checking a receipt takes"
)
options = parser.parse_args()
token, key = os.environ["SHOP_TOKEN"], os.environ["FLEET_KEY"]
sales: dict[str, dict[str, object]] = {}


def say(line: str) -> None:
    print(line + "\n", end="", flush=True)


def tell_fleet(receipt: str) -> None:
    """Tries until the fleet has taken it, and then once more, as real providers sometimes do."""
    taken = 0
    while taken < 2:
        fleet = HTTPConnection(options.admin, timeout=40)
        try:
            headers = {"Authorization": f"Bearer {key}", "Idempotency-Key": receipt}
            fleet.request(
                "POST", f"/v1/services/receipt/{receipt}/redeem", "[]", headers
            )
            response = fleet.getresponse()
            say(f"told of {receipt}: {response.status} {response.read().decode()}")
            taken += response.status == 200
        except (OSError, HTTPException) as error:
            say(f"could not tell of {receipt}: {error}")
        finally:
            fleet.close()
        time.sleep(0.5)


class Shop(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path == "/buy":
            receipt = uuid.uuid4().hex
            sales[receipt] = {
                "isPaid": True,
                "playerId": body["playerId"],
                "gems": body["gems"],
            }
            threading.Thread(target=tell_fleet, args=[receipt], daemon=True).start()
            self.answer(200, {"receipt": receipt})
        elif self.headers["Authorization"] == f"Bearer {token}":
            say(f"checking {body['receipt']}")
            time.sleep(options.delay)
            self.answer(200, sales.get(body["receipt"], {"isPaid": False}))
        else:
            self.answer(401, {})

    def answer(self, status: int, body: dict[str, object] | dict[str, str]) -> None:
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


server = ThreadingHTTPServer(("127.0.0.1", options.port), Shop)
say(f"the shop is open on port {options.port}")
server.serve_forever()
