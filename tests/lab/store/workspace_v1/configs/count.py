import json
import os
import signal
import sys
import time
from pathlib import Path

rate, total, pause = float(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])
stopping = []
signal.signal(signal.SIGTERM, lambda *_: stopping.append(True))
source = os.environ["LAB_RESUME_FROM"]
step = int(Path(source).read_text()) if source else 0
while step < total and not stopping:
    step += 1
    print(json.dumps({"step": step, "score": rate * 10}))
    time.sleep(pause)
Path(os.environ["LAB_CHECKPOINT_DIR"], "count.txt").write_text(str(step))
sys.exit("the rate is too high" if rate > 5 else 0)
