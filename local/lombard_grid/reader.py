"""The Lombard GRID corpus (Alghamdi, Maddock, Marxer, Barker and Brown, 2018; CC BY 4.0)."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from local.grid.clip_names import decode_sentence_code
from local.lombard_grid.alignment import read_word_times
from local.lombard_grid.files import CameraView, ClipName, CorpusIndex, index_corpus
from speechread.config.settings import Name, TupleOf
from speechread.corpus.reader import Reader, ReaderRequest, map_in_parallel
from speechread.corpus.utterance import Recording, TimedWord, Utterance
from speechread.errors import SpeechreadError, format_names
from speechread.runtime.warning_records import log_warning

CORRUPT_IN_DISTRIBUTION = ("s32_l_pwip9p", "s32_p_bwwj2n", "s33_l_pwajza", "s33_p_sgwq2s")
NOMINAL_DURATION = 2.5  # seconds, of a clip with no readable file
# The side view takes the profile tracker, and systems that are never mirrored.
SIDE_VIEW_SYSTEMS = {"lips_gmm": "profile_lips", "lips": "profile_lips", "fused": "profile_fused"}
SIDE_VIEW_DEFINITIONS = {
    "trackers": {"mesh": {"kind": "profile"}},
    "experiments": {
        "unseen": {"stand_ins": SIDE_VIEW_SYSTEMS},
        "styles": {"stand_ins": SIDE_VIEW_SYSTEMS},
        "silent": {"stand_ins": {"lips_gmm": "profile_lips_silent", "lips": "profile_lips_silent"}},
        "adapt": {"stand_ins": SIDE_VIEW_SYSTEMS},
    },
}


@dataclass(frozen=True)
class ClipFiles:
    name: ClipName
    video: Path | None
    audio: Path | None
    alignment: Path | None


class LombardGridReader(Reader):
    """See docs/corpora.md."""

    kind: Literal["lombard_grid"] = "lombard_grid"
    view: CameraView | None = Field(None, description="Camera view; if unset, front unless the corpus has only side")
    dev_speakers: TupleOf[Name] = Field((), description="Dev speakers of the split `unseen`; absent ones are skipped")
    test_speakers: TupleOf[Name] = Field((), description="Test speakers of that split; all others are for training")
    audio_format: Literal["flac", "wav"] = Field(
        "flac",
        description="Of data/audio. FLAC takes 43% of the space; wav.scp then has sox commands in place of paths",
    )
    record_url: str = Field("https://zenodo.org/api/records/3736465", description="API URL of the Zenodo record")

    def obtain_corpus(self, output_directory: Path, worker_count: int) -> None:
        """Download the alignments, the audio and one camera view, and extract them to `output_directory`."""
        from local.zenodo import download_archives

        archives = [f"lombardgrid_{content}.zip" for content in ("alignment", "audio", self.view or "front")]
        download_archives(self.record_url, archives, output_directory.with_name("downloads"), output_directory)

    def suggest_settings(self, request: ReaderRequest) -> dict[str, Any]:
        """Restrict the published split to the speakers in `request.corpus`, and select the systems for the view."""
        super().suggest_settings(request)
        view, partitions = self.view, {"dev": self.dev_speakers, "test": self.test_speakers}
        if request.corpus and request.corpus.is_dir():
            view, clips = self._find_clips(request.corpus, index_corpus(request.corpus))
            present = {clip.name.speaker for clip in clips}
            for partition, speakers in partitions.items():
                if present.isdisjoint(speakers):
                    raise SpeechreadError(
                        f"reader.{partition}_speakers: {request.corpus} has none of {', '.join(speakers)}; "
                        "add their clips, or list other speakers there"
                    )
                partitions[partition] = tuple(speaker for speaker in speakers if speaker in present)
        split = {"splits": {"unseen": {"lists": [partitions]}}}
        return {"define": split | (SIDE_VIEW_DEFINITIONS if view == "side" else {})}

    def read_corpus(self, corpus: Path, audio_directory: Path, worker_count: int) -> list[Utterance]:
        """Read one camera view's clips under `corpus`, and write their audio to `audio_directory`."""
        index = index_corpus(corpus)
        view, clips = self._find_clips(corpus, index)
        for path in index.unrecognized_videos:
            log_warning("is left out", path, f"{path} is left out: a clip's name has the form s2_p_bbaf2n")
        present = {clip.name.speaker for clip in clips}
        for partition, speakers in (("development", self.dev_speakers), ("test", self.test_speakers)):
            if absent := [speaker for speaker in speakers if speaker not in present]:
                print(f"{len(absent)} of {len(speakers)} {partition} speakers are absent: {', '.join(absent)}")
        if annotated := [clip.name.stem for clip in clips if not clip.name.has_transcript]:
            print(f"Left out, as the name has a note instead of the spoken words: {len(annotated)} clips")
        clips = [clip for clip in clips if clip.name.has_transcript]
        if is_video_only := not index.paths["audio"]:
            print(f"{corpus} has no audio files, so only lipreading systems can run")

        read_clip = partial(_read_clip, audio_directory, self.audio_format, is_video_only)
        results = map_in_parallel(read_clip, clips, worker_count)
        if corrupt := [clip.name.stem for clip, result in zip(clips, results, strict=True) if result is None]:
            print(f"Left out, as the {view} video is corrupt in the distribution: {format_names(corrupt)}")
        return [utterance for utterance in results if utterance]

    def _find_clips(self, corpus: Path, index: CorpusIndex) -> tuple[CameraView, list[ClipFiles]]:
        view = self.view or ("side" if index.paths["side"] and not index.paths["front"] else "front")
        videos, audio = index.paths[view], index.paths["audio"]
        if not videos:
            raise SpeechreadError(
                f"{corpus} has no Lombard GRID video with view={view}; expected files such as "
                f"{view}/s2_p_bbaf2n.mov, at any depth"
            )
        names = sorted(videos.keys() | audio.keys(), key=lambda name: name.stem)
        alignments = {name.stem: path for name, path in index.paths["alignment"].items()}
        # Where a speaker repeated a sentence, its one alignment belongs to the clip that has that name.
        take_counts = Counter(name.corrected_stem for name in names)
        clips = []
        for name in names:
            alignment = alignments.get(name.stem)
            if alignment is None and take_counts[name.corrected_stem] == 1:
                alignment = alignments.get(name.corrected_stem)
            clips.append(ClipFiles(name, videos.get(name), audio.get(name), alignment))
        return view, clips


def _read_clip(audio_directory: Path, audio_format: str, is_video_only: bool, clip: ClipFiles) -> Utterance | None:
    """Write the clip's audio file and build its utterance; None for a video that the distribution has corrupt."""
    from speechread.media.audio_cache import convert_to_wav  # the planner needs no FFmpeg
    from speechread.media.video import measure_video_duration

    name, utterance_id = clip.name, clip.name.utterance_id
    duration, wav_path = None, None
    try:
        if clip.video is None:
            raise SpeechreadError("it has no video file")
        duration = measure_video_duration(clip.video)
    except SpeechreadError as error:
        if name.stem in CORRUPT_IN_DISTRIBUTION:
            return None
        log_warning("has unreadable video", utterance_id, f"{utterance_id}: {error}")
    has_video = duration is not None
    try:
        if clip.audio:
            output_path = audio_directory / f"{utterance_id}.{audio_format}"
            duration, wav_path = convert_to_wav(clip.audio, output_path).end, output_path
        elif not is_video_only:
            raise SpeechreadError("it has no audio file")
    except SpeechreadError as error:
        log_warning("has unreadable audio", utterance_id, f"{utterance_id}: {error}")

    words = decode_sentence_code(name.code)
    word_times: tuple[TimedWord, ...] = ()
    try:
        if clip.alignment and duration:
            word_times = read_word_times(clip.alignment, words, duration)
    except SpeechreadError as error:
        log_warning("has unusable word times", utterance_id, f"{utterance_id}: {error}; its word times are not used")
    # With no wav file, the unreadable source keeps the recording in the data directory, where it counts as errors.
    video_path = clip.video if has_video else None if wav_path else clip.video or clip.audio
    recording = Recording(utterance_id, wav_path, video_path)
    end = duration or NOMINAL_DURATION
    return Utterance(utterance_id, name.speaker, recording, 0.0, end, words, word_times, name.style)
