"""Replacing the grammar, language model or search weights of a finished model."""

import math
import os
from pathlib import Path

from speechread.corpus.grammar import ArpaGrammar, FstGrammar
from speechread.errors import SpeechreadError
from speechread.lm.ngram import NgramModel
from speechread.runtime.warning_records import log_warning
from speechread.systems.decoder import check_vocabulary, iter_nested_decoders
from speechread.systems.system import Recognizer

UNTUNED_LM_WEIGHT = 10.0  # for a model that was tuned with a grammar; Kaldi's default acoustic scale is 0.1


def override_search(
    recognizer: Recognizer,
    lm: str | os.PathLike[str] | None,
    grammar: str | os.PathLike[str] | None,
    lm_weight: float | None,
    insertion_penalty: float | None,
) -> None:
    """Apply the arguments of `Model` that are not None to `recognizer`, in place."""
    if (lm, grammar, lm_weight, insertion_penalty) == (None,) * 4:
        return
    if lm is not None and grammar is not None:
        raise SpeechreadError("lm and grammar both define the word sequences; give only one of them")
    if lm_weight is not None and not 0 < lm_weight < math.inf:
        raise SpeechreadError(f"lm_weight must be a positive number, not {lm_weight}")
    if insertion_penalty is not None and not math.isfinite(insertion_penalty):
        raise SpeechreadError(f"insertion_penalty must be a finite number, not {insertion_penalty}")
    if not (decoders := list(iter_nested_decoders(recognizer))):
        raise SpeechreadError(f"a system of kind {recognizer.system.kind} has no search, so it takes no grammar or LM")
    if (file := grammar if lm is None else lm) is not None:
        if not Path(file).is_file():
            raise SpeechreadError(f"{'grammar' if lm is None else 'lm'}: there is no file {file}")
        topology = decoders[0].topology
        acceptor = (FstGrammar if lm is None else ArpaGrammar)(file=Path(file)).build_acceptor(topology.lexicon.keys())
        check_vocabulary(acceptor, topology)
        if lm is not None and lm_weight is None and not isinstance(decoders[0].acceptor, NgramModel):
            lm_weight, kind = UNTUNED_LM_WEIGHT, "has an untuned LM weight"
            remedy = "give --lm-weight, or tune it by running the workflow with lm=FILE"
            log_warning(kind, lm, f"the model was tuned with a grammar, so the LM weight is {lm_weight:g}; {remedy}")
        for decoder in decoders:
            decoder.set_acceptor(acceptor)
    for decoder in decoders:
        decoder.lm_weight = lm_weight or decoder.lm_weight
        decoder.insertion_penalty = decoder.insertion_penalty if insertion_penalty is None else insertion_penalty
