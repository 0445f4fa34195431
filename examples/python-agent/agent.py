"""An agent's host in Python, with nothing but the standard library. See docs/http-api.md.

It makes a call that needs a person, sleeps until the gateway's webhook says that it is decided,
resumes it, runs the tool itself and reports the result.
"""

import base64
import hashlib
import hmac
import json
import os
import sys
import time
import urllib.error
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer

GATEWAY = os.environ.get("SALLYPORT_URL", "http://127.0.0.1:7410")
CLOCK_SKEW_SECONDS = 300
LARGEST_EVENT_BYTES = 64 * 1024
# The gateway is reached directly, whatever proxy the environment names.
client = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def ask(path, body=None):
    headers = {"Authorization": f"Bearer {os.environ['AGENT_TOKEN']}", "Content-Type": "application/json"}
    data = None if body is None else json.dumps(body).encode()
    try:
        with client.open(urllib.request.Request(GATEWAY + path, data, headers), timeout=90) as response:
            return json.load(response)
    except urllib.error.HTTPError as error:
        sys.exit(f"The gateway answered {error.code}: {json.load(error)['detail']}")
    except urllib.error.URLError as error:
        sys.exit(f"The gateway at {GATEWAY} cannot be reached: {error.reason}")


def is_genuine(headers, body):
    """Checks a Standard Webhooks signature."""
    key = base64.b64decode(os.environ["WEBHOOK_SECRET"].removeprefix("whsec_"))
    sent_at = headers.get("webhook-timestamp", "")
    if not sent_at.isdecimal() or abs(time.time() - int(sent_at)) > CLOCK_SKEW_SECONDS:
        return False
    signed = f"{headers.get('webhook-id')}.{sent_at}.".encode() + body
    expected = b"v1," + base64.b64encode(hmac.digest(key, signed, hashlib.sha256))
    return any(hmac.compare_digest(expected, given) for given in headers.get("webhook-signature", "").encode().split())


class Webhook(BaseHTTPRequestHandler):
    decided = set()

    def do_POST(self):
        body = self.rfile.read(min(int(self.headers.get("Content-Length", 0)), LARGEST_EVENT_BYTES))
        genuine = is_genuine(self.headers, body)
        event = json.loads(body) if genuine else {}
        if event.get("type") == "approval.decided":
            self.decided.add(event["data"]["callId"])
        self.send_response(204 if genuine else 401)
        self.end_headers()

    def log_message(self, *_):
        pass


def export_orders(month):
    name = f"orders-{month}.csv"
    with open(name, "w", encoding="utf-8") as file:
        file.write("order,paid_cents\n")
    return {"file": name}


def call(listener, tool, arguments):
    outcome = ask("/v1/calls", {
        "tool": tool,
        "arguments": arguments,
        "context": {"prompt": "Please export November's orders."},
        "onBehalfOf": {"tenant": "acme", "user": "u-17"},
    })
    path = f"/v1/calls/{outcome['callId']}"
    while outcome["status"] == "PENDING_APPROVAL":
        print(f"Waiting for a person: {outcome.get('approvalUrl') or outcome['approvalCommand']}", flush=True)
        while outcome["callId"] not in Webhook.decided:
            listener.handle_request()
        Webhook.decided.remove(outcome["callId"])
        outcome = ask(f"{path}/resume", {})

    if outcome["status"] != "AUTHORIZED":
        return outcome
    # These are the arguments that were approved, which an approver may have edited.
    try:
        report = {"result": export_orders(**outcome["arguments"])}
    except OSError as error:
        report = {"error": str(error)}
    return ask(f"{path}/complete", report)


def main():
    listener = HTTPServer(("127.0.0.1", int(os.environ["WEBHOOK_PORT"])), Webhook)
    offer = ask("/v1/tools?format=openai&tenant=acme&user=u-17")
    # A real host gives offer["tools"] and offer["instructions"] to its model, and passes on the calls that it makes.
    print("Tools:", ", ".join(tool["function"]["name"] for tool in offer["tools"]))
    for month in ["November", "2026-11"]:
        outcome = call(listener, "export_orders", {"month": month})
        print(outcome["status"], outcome.get("message") or json.dumps(outcome["result"]), flush=True)


if __name__ == "__main__":
    main()
