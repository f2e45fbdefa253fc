"""The peer's tracker: MediaPipe's FaceMesh on every Nth frame, with OpenCV. It runs in MediaPipe's venv.

Each line of the list is a key, an end time in seconds and a video. A clip's upright mouth crops are stored, 96 pixels a
side and stacked in one JPEG image, beside the mouth's centers. The pose has our tracker's definition, so that a model
that was trained on our tracks does not favor them.
"""

import argparse
import struct
from pathlib import Path
from typing import Any

import cv2
import mediapipe
import numpy as np
from numpy.typing import NDArray

CROP_SIZE, FACE_WIDTHS, JPEG_QUALITY = 96, 0.9, 85
LIPS = (61, 185, 40, 39, 37, 0, 267, 269, 270, 409, 291, 375, 321, 405, 314, 17, 84, 181, 91, 146)
NOSE, LEFT, RIGHT = (168, 6, 197, 195, 5, 4, 1, 2, 98, 327), (33, 133, 127, 234), (263, 362, 356, 454)
SPAN_IN_FACE_WIDTHS = 2.92
MOUTH = (slice(21, 75), slice(16, 80))  # of a crop: half a face width high, and 0.6 wide
DCT_SIZE, DCT_BLOCK = 16, 6
FEATURE_RATE, LAG = 100, 4


def read_clip(video: str, end: float) -> tuple[list[NDArray[Any]], float]:
    """Return the BGR frames of `video` before `end` seconds, and its frame rate."""
    capture = cv2.VideoCapture(video, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
    images: list[NDArray[Any]] = []
    frame_rate = capture.get(cv2.CAP_PROP_FPS)
    while len(images) < end * frame_rate and (read_result := capture.read())[0]:
        images.append(read_result[1])
    return images, frame_rate


def measure_pose(mesh: Any, image: NDArray[Any]) -> list[complex] | None:
    """Return the mouth, the nose and the face's axis in `image`, as x + iy in pixels; None without a face."""
    rgb_image = cv2.cvtColor(image, cv2.COLOR_BGR2RGB)
    rgb_image.flags.writeable = False  # avoids a copy in MediaPipe
    if not (faces := mesh.process(rgb_image).multi_face_landmarks):
        return None
    landmarks, (height, width) = faces[0].landmark, image.shape[:2]
    mouth, nose, left, right = (
        sum(complex(landmarks[n].x * width, landmarks[n].y * height) for n in group) / len(group)
        for group in (LIPS, NOSE, LEFT, RIGHT)
    )
    return [mouth, nose, (right - left) * len(LEFT) / SPAN_IN_FACE_WIDTHS]


def crop_clip(mesh: Any, images: list[NDArray[Any]], interval: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """Run `mesh` on every `interval`th of `images`; return crops (T, 96, 96, 3) and centers (T, 2), or NaN."""
    poses = {index: pose for index in range(0, len(images), interval) if (pose := measure_pose(mesh, images[index]))}
    crops = np.zeros((len(images), CROP_SIZE, CROP_SIZE, 3), np.uint8)
    if not poses:
        return crops, np.full((len(images), 2), np.nan)
    mouths, noses, axes = (
        np.interp(range(len(images)), list(poses), values) for values in zip(*poses.values(), strict=True)
    )
    centers, steps = noses + axes * np.mean((mouths - noses) / axes), axes * FACE_WIDTHS / CROP_SIZE
    corners = centers - steps * (1 + 1j) * (CROP_SIZE - 1) / 2
    warps = np.array([[steps.real, -steps.imag, corners.real], [steps.imag, steps.real, corners.imag]])
    for image, warp, crop in zip(images, np.moveaxis(warps, 2, 0), crops, strict=True):
        cv2.warpAffine(image, warp, crop.shape[:2], crop, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, cv2.BORDER_REPLICATE)
    return crops, np.column_stack([centers.real, centers.imag])


def compute_dct_differences(crops: NDArray[Any], frame_rate: float) -> NDArray[Any]:
    """Compute Patterson's 35 DCT coefficients of `crops`, from `frame_rate` to FEATURE_RATE, differenced over LAG."""
    rows = []
    for crop in crops:
        gray = cv2.cvtColor(crop[MOUTH], cv2.COLOR_BGR2GRAY).astype(np.float32)
        resized = cv2.resize(gray, (DCT_SIZE, DCT_SIZE), interpolation=cv2.INTER_AREA)
        rows.append(cv2.dct(resized)[:DCT_BLOCK, :DCT_BLOCK].ravel()[1:])
    positions = np.arange(0, len(crops) - 1 + 1e-6, frame_rate / FEATURE_RATE)
    values = np.column_stack([np.interp(positions, range(len(crops)), column) for column in np.array(rows).T])
    differences: NDArray[Any] = values - values[np.maximum(np.arange(len(values)) - LAG, 0)]
    return differences.astype("<f4")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("list", type=Path)
    parser.add_argument("out", type=Path, help="The output directory")
    parser.add_argument("--interval", type=int, default=1, help="Frames between runs of the mesh")
    parser.add_argument("--dct", action="store_true", help="Also write each clip's features as a Kaldi archive")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    # One graph serves every clip: starting it again for each would cost the peer time.
    with mediapipe.solutions.face_mesh.FaceMesh(max_num_faces=1, refine_landmarks=False) as mesh:
        for line in arguments.list.read_text().splitlines():
            key, end, video = line.split(maxsplit=2)
            images, frame_rate = read_clip(video, float(end))
            crops, centers = crop_clip(mesh, images, arguments.interval)
            stacked = crops.reshape(-1, CROP_SIZE, 3)
            cv2.imwrite(f"{arguments.out / key}.jpg", stacked, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])
            np.save(arguments.out / f"{key}.npy", centers)
            if arguments.dct:
                values = compute_dct_differences(crops, frame_rate)
                header = f"{key} \0BFM ".encode() + struct.pack("<bibi", 4, len(values), 4, values.shape[1])
                (arguments.out / f"{key}.ark").write_bytes(header + values.tobytes())


if __name__ == "__main__":
    main()
