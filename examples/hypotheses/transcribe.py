"""Write Kaldi text for each exported condition. Usage: transcribe.py MODEL MEDIA OUT

An exported speechread model stands in for your recognizer, such as Whisper.
"""

import sys
from pathlib import Path

from speechread import Model

model_directory, media_directory, output_directory = map(Path, sys.argv[1:])
model = Model(model_directory)
output_directory.mkdir(exist_ok=True)
for table in media_directory.glob("*/wav.scp"):
    with (output_directory / f"{table.parent.name}.txt").open("w", encoding="utf-8") as file:
        for line in table.read_text("utf-8").splitlines():
            utterance_id, path = line.split(maxsplit=1)
            print(utterance_id, *(word.word for word in model.recognize(path)), file=file)
