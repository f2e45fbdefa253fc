"""The class of each system kind. It is imported only when a config names the kind."""

KINDS = {
    "guess": "speechread.systems.constant:ConstantSystem",
    "hmm": "speechread.systems.gmm:GmmSystem",
    "hybrid": "speechread.systems.hybrid:HybridSystem",
    "hypotheses": "speechread.systems.user.hypotheses:HypothesesSystem",
    "late_fusion": "speechread.systems.late_fusion:LateFusionSystem",
    "lipreader": "speechread.systems.lipreader:LipreaderSystem",
    "multistream": "speechread.systems.multistream:MultistreamSystem",
    "pooled": "speechread.systems.speaker_adaptive:SpeakerAdaptiveSystem",
    "rule_scores": "speechread.systems.user.rule:RuleScoresSystem",
    "rule_words": "speechread.systems.user.rule:RuleWordsSystem",
    "sat": "speechread.systems.sat:SatSystem",
    "verifier": "speechread.systems.verifier:VerifierSystem",
    "verifier_fusion": "speechread.systems.verifier_fusion:VerifierFusionSystem",
}
