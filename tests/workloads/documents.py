"""Usage: documents.py CPU_MS. Everyday Python: JSON, patterns, sorting, compression."""
import json
import re
import sys
import time
import zlib

while time.process_time() * 1000 < int(sys.argv[1]):
    rows = [{"id": n, "name": f"user{n * 7919 % 1000}"} for n in range(2000)]
    text = json.dumps(sorted(rows, key=lambda row: str(row["name"])))
    assert len(re.findall(r"user\d+", text)) == len(json.loads(text))
    zlib.compress(text.encode())
