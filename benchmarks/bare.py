"""The least that checking the store at argv[1] can cost: read, hash and parse every file, check every signature."""

import hashlib
import json
import os
import sys
from functools import cache

import sshsig
import yaml

public_key = cache(sshsig.PublicKey.from_openssh_str)

for folder, _, names in os.walk(sys.argv[1]):
    for name in names:
        with open(os.path.join(folder, name), "rb") as file:
            data = file.read()
        hashlib.sha256(data).digest()
        if name.endswith(".md") and data.startswith(b"---\n"):
            yaml.load(data[4:].partition(b"\n---\n")[0], yaml.CBaseLoader)
        elif name.endswith(".jsonl"):
            json.loads(data)
        elif os.path.basename(os.path.dirname(folder)) == "receipts":
            line, _, signature = data.partition(b"\n")
            sshsig.verify(line + b"\n", signature, [public_key(json.loads(line)["key"])], "engram")
