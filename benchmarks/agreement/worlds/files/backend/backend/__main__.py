"""The shop's prices, over HTTP."""

import os
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

PRICES = {"K10": 12, "B20": 25, "P30": 17, "J40": 31}
TAX = 2


class Prices(BaseHTTPRequestHandler):
    def do_GET(self):
        price = PRICES.get(self.path.removeprefix("/prices/"))
        self.send_response(200 if price else 404)
        self.end_headers()
        if price:
            self.wfile.write(str(price + TAX).encode())


ThreadingHTTPServer.request_queue_size = 128
server = ThreadingHTTPServer(("127.0.0.1", urlsplit(os.environ["PRICES_URL"]).port), Prices)
print("listening", flush=True)
server.serve_forever()
