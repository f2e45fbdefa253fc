"""Write each clip's landmarks as an .npy file. Usage: detect.py VIDEO_SCP OUT

speechread's own face mesh stands in for your detector, such as dlib, OpenFace or MediaPipe.
"""

import sys
from pathlib import Path

import av
import numpy as np

from speechread.tracking.landmarks import FaceRoi, load_landmarker

table, output_directory = map(Path, sys.argv[1:])
output_directory.mkdir(exist_ok=True)
landmarker = load_landmarker()
for line in table.read_text("utf-8").splitlines():
    utterance_id, path = line.split(maxsplit=1)  # here each recording is one utterance
    rows, mesh = [], None
    with av.open(path) as video:
        for image in (frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)):
            roi = None if mesh is None else FaceRoi.from_mesh(mesh)
            mesh = landmarker.predict_mesh(image, roi) if roi else landmarker.find_largest_mesh(image)
            rows.append(np.full((468, 3), np.nan) if mesh is None else mesh)
    np.save(output_directory / f"{utterance_id}.npy", np.float32(rows))  # frames, points, then x, y and depth
