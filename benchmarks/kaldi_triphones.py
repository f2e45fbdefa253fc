"""Kaldi's standard sequence of GMM systems as shell commands, with the sizes of its AN4 recipe and its steps' defaults.

As there: word-position-dependent phones, five silence states, per-speaker mean normalization, and lattice decoding.
Unlike there, each kind of feature is stored once, which is faster, and the scoring weights are tuned on `dev`.
"""

from collections.abc import Iterator

from benchmarks.kaldi import ACOUSTIC_SCALE, ALIGNMENT_OPTIONS, REALIGNED_PASSES, RETRY_BEAM

MONOPHONE_GAUSSIANS, LEAVES, TRIPHONE_GAUSSIANS = 1000, 1800, 9000
MONOPHONE_PASSES, TRIPHONE_PASSES = 40, 35  # the last ten do not add Gaussians
TRIPHONE_REALIGNED_PASSES, TRANSFORM_PASSES = (10, 20, 30), (2, 4, 6, 12)
LM_WEIGHTS, PENALTIES = range(7, 18), (0.0, 0.5, 1.0)
SILENCE_PHONE, PARTITIONS = 1, ("train", "dev", "test")
SYSTEMS = ("mono", "tri", "tri_lda_mllt", "tri_sat")


def build_recipe_stages(beam: float) -> list[list[Iterator[str]]]:
    """Build stages of concurrent command sequences, from PARTITION.ark to each system's hypotheses, SYSTEM/test.words.

    Each system decodes at `beam` while the next is trained.
    """
    return [
        [_prepare_inputs()],
        [_train_monophones()],
        [_train_triphones("tri", "mono", "train.deltas", []), _decode_system("mono", "deltas", beam)],
        [_train_lda_mllt(), _decode_system("tri", "deltas", beam)],
        [_train_sat(), _decode_system("tri_lda_mllt", "lda", beam)],
        [_decode_system("tri_sat", None, beam)],
    ]


def _prepare_inputs() -> Iterator[str]:
    yield "fstcompile L.txt | fstarcsort --sort_type=olabel >L.fst"
    yield "fstcompile L_marked.txt | fstarcsort --sort_type=olabel >L_marked.fst"
    yield "arpa2fst --disambig-symbol='#0' --read-symbol-table=words.txt lm.arpa G.fst"
    for name in PARTITIONS:
        yield f"compute-cmvn-stats --spk2utt=ark:{name}.spk2utt ark:{name}.ark ark:{name}.cmvn"
        yield f"apply-cmvn --utt2spk=ark:{name}.utt2spk ark:{name}.cmvn ark:{name}.ark ark:{name}.normalized"
        yield f"add-deltas ark:{name}.normalized ark:{name}.deltas"
        yield f"splice-feats ark:{name}.normalized ark:{name}.spliced"
    yield f"mkdir -p {' '.join(SYSTEMS)}"


def _decode_system(system: str, features: str | None, beam: float) -> Iterator[str]:
    yield (
        "compile-graph --read-disambig-syms=marks.int --self-loop-scale=0.1 "
        f"{system}/tree {system}/final.mdl L_marked.fst G.fst {system}/HCLG.fst"
    )
    for name in PARTITIONS[1:]:
        if features:
            yield _decode(system, "final.mdl", f"--beam={beam}", f"{name}.{features}", f"{name}.lat")
        else:
            yield from _decode_fmllr(system, name, beam)
    yield from _tune_and_score(system)


def _align(system: str, features: str, beam: int = 10) -> str:
    return (
        f"gmm-align-compiled {ALIGNMENT_OPTIONS} --beam={beam} --retry-beam={RETRY_BEAM} {system}/final.mdl "
        f"ark:{system}/graphs ark,s,cs:{features} ark:{system}/ali"
    )


def _reestimate(system: str, features: str, gaussian_count: int, options: str = "") -> Iterator[str]:
    model = f"{system}/final.mdl"
    yield f"gmm-acc-stats-ali {model} ark,s,cs:{features} ark,s,cs:{system}/ali acc"
    yield f"gmm-est {options} --mix-up={gaussian_count} --power=0.25 {model} acc {model}"


def _compile_training_graphs(system: str) -> str:
    return f"compile-train-graphs {system}/tree {system}/final.mdl L.fst ark:train.int ark:{system}/graphs"


def _get_speech_posteriors(system: str) -> str:
    weighting = f"weight-silence-post 0 {SILENCE_PHONE} {system}/final.mdl ark:- ark:-"
    return f"ali-to-post ark:{system}/ali ark:- | {weighting}"


def _count_gaussians(iteration: int, pass_count: int, first_count: int, last_count: int) -> int:
    return first_count + (last_count - first_count) * min(iteration, pass_count - 10) // (pass_count - 10)


def _train_monophones() -> Iterator[str]:
    yield "subset-feats --n=10 ark:train.deltas ark:some.ark"
    yield "gmm-init-mono --shared-phones=sets.int --train-feats=ark:some.ark topo 39 mono/final.mdl mono/tree"
    yield _compile_training_graphs("mono")
    yield "align-equal-compiled ark:mono/graphs ark,s,cs:train.deltas ark:mono/ali"
    for iteration in range(MONOPHONE_PASSES):
        if iteration in REALIGNED_PASSES:
            yield _align("mono", "train.deltas", beam=6 if iteration == 1 else 10)
        gaussian_count = _count_gaussians(iteration, MONOPHONE_PASSES, 100, MONOPHONE_GAUSSIANS)
        yield from _reestimate(
            "mono", "train.deltas", gaussian_count, "" if iteration else "--min-gaussian-occupancy=3"
        )
    yield _align("mono", "train.deltas")


def _train_triphones(system: str, aligner: str, features: str, transform_commands: list[str]) -> Iterator[str]:
    yield f"acc-tree-stats --ci-phones={SILENCE_PHONE} {aligner}/final.mdl ark:{features} ark:{aligner}/ali treeacc"
    yield "cluster-phones treeacc sets.int questions.int && cat extra_questions.int >>questions.int"
    yield "compile-questions topo questions.int questions"
    yield f"build-tree --max-leaves={LEAVES} treeacc roots.int questions topo {system}/tree"
    yield f"gmm-init-model {system}/tree treeacc topo {system}/final.mdl"
    yield f"convert-ali {aligner}/final.mdl {system}/final.mdl {system}/tree ark:{aligner}/ali ark:{system}/ali"
    yield _compile_training_graphs(system)
    for iteration in range(1, TRIPHONE_PASSES):
        if iteration in TRIPHONE_REALIGNED_PASSES:
            yield _align(system, features)
        if iteration in TRANSFORM_PASSES:
            yield from transform_commands
        yield from _reestimate(
            system, features, _count_gaussians(iteration - 1, TRIPHONE_PASSES, LEAVES, TRIPHONE_GAUSSIANS)
        )
    if system != SYSTEMS[-1]:
        yield _align(system, features)


def _train_lda_mllt() -> Iterator[str]:
    system, model = "tri_lda_mllt", "tri_lda_mllt/final.mdl"
    yield f"{_get_speech_posteriors('tri')} | acc-lda --rand-prune=4 tri/final.mdl ark:train.spliced ark,s,cs:- acc"
    yield "est-lda --dim=40 lda.mat acc"
    yield (project := "transform-feats lda.mat ark:train.spliced ark:train.lda")
    update_mllt = [
        f"{_get_speech_posteriors(system)} | gmm-acc-mllt --rand-prune=4 {model} ark:train.lda ark,s,cs:- acc",
        "est-mllt mllt.mat acc",
        f"gmm-transform-means mllt.mat {model} {model}",
        "compose-transforms mllt.mat lda.mat lda.mat",
        project,
    ]
    yield from _train_triphones(system, "tri", "train.lda", update_mllt)
    yield from (f"transform-feats lda.mat ark:{name}.spliced ark:{name}.lda" for name in PARTITIONS[1:])


def _apply_fmllr(name: str) -> str:
    return f"transform-feats --utt2spk=ark:{name}.utt2spk ark:{name}.trans ark:{name}.lda ark:{name}.fmllr"


def _update_fmllr(posteriors: str, name: str) -> list[str]:
    options = f"--spk2utt=ark:{name}.spk2utt"
    return [
        f"{posteriors} | gmm-est-fmllr {options} tri_sat/final.mdl ark,s,cs:{name}.fmllr ark,s,cs:- ark:update",
        f"compose-transforms --b-is-affine=true ark:update ark:{name}.trans ark:composed && mv composed {name}.trans",
        _apply_fmllr(name),
    ]


def _train_sat() -> Iterator[str]:
    yield (
        f"{_get_speech_posteriors('tri_lda_mllt')} | gmm-est-fmllr --spk2utt=ark:train.spk2utt "
        "tri_lda_mllt/final.mdl ark,s,cs:train.lda ark,s,cs:- ark:train.trans"
    )
    yield _apply_fmllr("train")
    update_fmllr = _update_fmllr(_get_speech_posteriors("tri_sat"), "train")
    yield from _train_triphones("tri_sat", "tri_lda_mllt", "train.fmllr", update_fmllr)
    yield (
        "ali-to-post ark:tri_sat/ali ark:- | "
        "gmm-acc-stats-twofeats tri_sat/final.mdl ark,s,cs:train.fmllr ark,s,cs:train.lda ark,s,cs:- acc"
    )
    yield "gmm-est --remove-low-count-gaussians=false tri_sat/final.mdl acc tri_sat/final.alimdl"


def _decode(system: str, model: str, options: str, features: str, lattices: str) -> str:
    return (
        f"gmm-latgen-faster --max-active=7000 --lattice-beam=6 --acoustic-scale={ACOUSTIC_SCALE} --allow-partial=true "
        f"{options} {system}/{model} {system}/HCLG.fst ark:{features} ark:{system}/{lattices}"
    )


def _decode_fmllr(system: str, name: str, beam: float) -> Iterator[str]:
    scale, first_model, model = f"--acoustic-scale={ACOUSTIC_SCALE}", f"{system}/final.alimdl", f"{system}/final.mdl"
    posteriors = f"lattice-to-post {scale} ark:- ark:- | weight-silence-post 0.01 {SILENCE_PHONE} {model} ark:- ark:-"
    yield _decode(system, "final.alimdl", "--beam=10 --max-active=2000", f"{name}.lda", "first.lat")
    yield (
        f"cat {system}/first.lat | {posteriors} | gmm-post-to-gpost {first_model} ark:{name}.lda ark:- ark:- | "
        f"gmm-est-fmllr-gpost --spk2utt=ark:{name}.spk2utt {model} ark,s,cs:{name}.lda ark,s,cs:- ark:{name}.trans"
    )
    yield _apply_fmllr(name)
    yield _decode(system, "final.mdl", f"--beam={beam} --determinize-lattice=false", f"{name}.fmllr", "second.lat")
    determinize = f"lattice-determinize-pruned {scale} --beam=4 ark:{system}/second.lat ark:-"
    yield from _update_fmllr(f"{determinize} | {posteriors}", name)
    yield (
        f"gmm-rescore-lattice {model} ark:{system}/second.lat ark,s,cs:{name}.fmllr ark:- | "
        f"lattice-determinize-pruned {scale} --beam=6 ark:- ark:{system}/{name}.lat"
    )


def _tune_and_score(system: str) -> Iterator[str]:
    def find_best_paths(name: str) -> str:
        return (
            f"lattice-scale --inv-acoustic-scale=$weight ark:{system}/{name}.lat ark:- | "
            "lattice-add-penalty --word-ins-penalty=$penalty ark:- ark:- | "
            f"lattice-best-path ark:- ark,t:{system}/{name}.words"
        )

    yield f"for weight in {' '.join(map(str, LM_WEIGHTS))}; do for penalty in {' '.join(map(str, PENALTIES))}; do"
    yield find_best_paths("dev")
    yield f"compute-wer --text --mode=all ark:dev.int ark:{system}/dev.words >wer"
    yield f"echo $(head -n 1 wer | cut -d ' ' -f 2) $weight $penalty; done; done >{system}/tuning"
    yield f"read -r _ weight penalty < <(sort -n {system}/tuning)"
    yield from map(find_best_paths, ("dev", "test"))
