"""The lower bound of tracking: decode every frame of the videos in a list, and convert none."""

import sys
from collections import deque
from pathlib import Path

import av

if __name__ == "__main__":
    for line in Path(sys.argv[1]).read_text(encoding="utf-8").splitlines():
        with av.open(line.split(maxsplit=2)[2]) as container:
            container.streams.video[0].codec_context.thread_count = 1
            deque(container.decode(video=0), 0)
