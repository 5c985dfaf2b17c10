"""Reads lines of {"secret", "headers", "body"}, and prints whether each signature is valid."""

import json
import sys

from standardwebhooks import Webhook, WebhookVerificationError

for line in sys.stdin:
    request = json.loads(line)
    try:
        Webhook(request["secret"]).verify(request["body"], request["headers"])
        print("true")
    except WebhookVerificationError:
        print("false")
