"""The lipreader's training loop, which resumes from checkpoints and runs on a CUDA GPU if there is one."""

import math
import time
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path

import torch

from speechread.arrays import Arrays, create_rng
from speechread.files import write_atomically
from speechread.networks.lipreader.architecture import Architecture, encode_images
from speechread.networks.lipreader.batches import LipClip, Targets, build_batch
from speechread.networks.lipreader.image_augmentation_torch import ImageAugmenter
from speechread.networks.lipreader.losses_torch import Objective
from speechread.networks.lipreader.muon_torch import MuonOptimizer
from speechread.networks.lipreader.operations_torch import TorchOperations
from speechread.networks.lipreader.settings import LipreaderTraining

WARMUP_FRACTION = 0.03
CHECKPOINT_SECONDS = 60
EAGER_STEPS = 3  # before a CUDA graph is captured, so that every buffer and library handle exists


class LipreaderTrainer:
    """Trains on `clips`, of which it reads one batch at a time. Missing `initial_parameters` are random."""

    def __init__(
        self,
        architecture: Architecture,
        settings: LipreaderTraining,
        clips: Sequence[LipClip],
        targets: Targets,
        seed: int,
        initial_parameters: Arrays,
    ) -> None:
        self._architecture, self._settings, self._clips, self._seed = architecture, settings, clips, seed
        self.step_count = max(settings.least_steps, math.ceil(settings.epochs * len(clips) / settings.batch))
        self._device = device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        torch.set_num_threads(settings.threads)
        torch.set_flush_denormal(True)
        torch.backends.cudnn.deterministic = True
        self._operations = TorchOperations(device, initial_parameters, settings.dropout, settings.block_dropout)
        self._augmenter = ImageAugmenter(settings.batch, architecture.size, settings.degraded_share, device)
        self._objective = Objective(settings, targets, device)
        self._batch: dict[str, torch.Tensor] = {}
        self._mean_loss = torch.zeros((), device=device)
        self._load_batch(0)
        with torch.no_grad():
            self._compute_loss()  # creates the parameters
        self._operations.is_training = True
        self._optimizer = MuonOptimizer(self._operations.parameters, settings.weight_decay)

    def train_parameters(self, checkpoint: Path | None, report_progress: Callable[[int, float], None]) -> Arrays:
        """Train, and return the parameters for `NumpyOperations`.

        Args:
            checkpoint: the file from which training resumes, if it exists, and to which it saves its state.
            report_progress: called at each checkpoint, with the completed step count and the recent mean loss.
        """
        first_step = self._restore_checkpoint(checkpoint) if checkpoint and checkpoint.is_file() else 0
        run_step, checkpoint_time = self._run_step, time.monotonic()
        for step in range(first_step, self.step_count):
            self._load_batch(step)
            ramp = min((step + 1) / WARMUP_FRACTION, (self.step_count - step) / (1 - WARMUP_FRACTION))
            self._optimizer.learning_rate.fill_(self._settings.learning_rate * min(ramp / self.step_count, 1))
            if self._device.type == "cuda" and step == first_step + EAGER_STEPS:
                # Launching a step's many small kernels one by one takes longer than running them.
                with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
                    self._run_step()
                run_step = graph.replay
            run_step()
            if time.monotonic() - checkpoint_time >= CHECKPOINT_SECONDS or step + 1 == self.step_count:
                checkpoint_time = time.monotonic()
                if checkpoint:
                    with write_atomically(checkpoint) as temporary_path:
                        torch.save((step + 1, self._list_state_tensors()), temporary_path)
                report_progress(step + 1, float(self._mean_loss))
        return self._operations.export_parameters()

    def _load_batch(self, step: int) -> None:
        """Copy the batch of `step` to the device. Random numbers depend on `step` alone, so resuming is exact."""
        rng, size, clip_count = create_rng(self._seed, "lipreader", step), self._settings.batch, len(self._clips)
        positions = (divmod(position, clip_count) for position in range(step * size, (step + 1) * size))
        clips = [self._clips[_shuffle_indices(clip_count, self._seed, epoch)[index]] for epoch, index in positions]
        torch.manual_seed(int(rng.integers(1 << 31)))
        for name, array in build_batch(clips, self._settings, rng).items():
            if name in self._batch:
                self._batch[name].copy_(torch.from_numpy(array))  # a CUDA graph reads fixed addresses
            else:
                self._batch[name] = torch.from_numpy(array).to(self._device)

    def _compute_loss(self) -> torch.Tensor:
        source = self._batch["images"]
        images = (self._batch["interpolation"] / 255 @ source.flatten(2).float()).unflatten(2, source.shape[2:])
        images = self._augmenter.augment_images(images)
        with torch.autocast("cuda", torch.bfloat16, enabled=source.is_cuda, cache_enabled=False):
            early, late = encode_images(self._operations, self._architecture, images)
        return self._objective.compute_loss(self._operations, (early.float(), late.float()), self._batch)

    def _run_step(self) -> None:
        loss = self._compute_loss()
        loss.backward()
        self._optimizer.update_parameters()
        self._mean_loss.lerp_(loss.detach(), 0.02)

    def _list_state_tensors(self) -> list[torch.Tensor]:
        return [*self._operations.parameters.values(), *self._optimizer.list_state_tensors(), self._mean_loss]

    def _restore_checkpoint(self, checkpoint: Path) -> int:
        step, tensors = torch.load(checkpoint, self._device, weights_only=True)
        self._run_step()  # creates the optimizer's state
        for tensor, stored in zip(self._list_state_tensors(), tensors, strict=True):
            tensor.detach().copy_(stored.detach())
        return int(step)


@lru_cache(maxsize=2)
def _shuffle_indices(count: int, seed: int, epoch: int) -> list[int]:
    indices: list[int] = create_rng(seed, "lipreader epoch", epoch).permutation(count).tolist()
    return indices
